# Written by `npm run crds` from the schemas in crds/. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: streamingqueries.weir.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: weir.dev
  scope: Namespaced
  names:
    kind: StreamingQuery
    listKind: StreamingQueryList
    singular: streamingquery
    plural: streamingqueries
    shortNames:
      - sq
    categories:
      - weir
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
        scale:
          specReplicasPath: .spec.executors
          statusReplicasPath: .status.executors
          labelSelectorPath: .status.selector
      additionalPrinterColumns:
        - name: Phase
          type: string
          jsonPath: .status.phase
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Reason
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Executors
          type: integer
          jsonPath: .status.executors
        - name: Batch
          type: integer
          jsonPath: .status.lastBatch.id
        - name: Keeping-Up
          type: string
          jsonPath: .status.conditions[?(@.type=="KeepingUp")].status
        - name: Rebuild
          type: string
          jsonPath: .status.rebuild.progress
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
        - name: Utilization
          type: number
          jsonPath: .status.lastBatch.utilization
          priority: 1
        - name: Watermark
          type: string
          jsonPath: .status.watermark.time
          priority: 1
        - name: Next-Run
          type: string
          jsonPath: .status.schedule.nextRun
          priority: 1
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].message
          priority: 1
      schema:
        openAPIV3Schema:
          description: A streaming SQL query that runs exactly once, from sources to sinks.
          type: object
          required:
            - spec
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
              properties:
                name:
                  type: string
                  maxLength: 52
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
            spec:
              description: What to compute, and how to run it.
              type: object
              required:
                - sources
                - sinks
              x-kubernetes-validations:
                - rule: "(has(self.executors) ? 1 : 0) + (has(self.autoscaling) ? 1 : 0) <= 1"
                  message: set at most one of executors, autoscaling
                - rule: "!(has(self.trigger) && has(self.trigger.schedule) && has(self.stop) &&
                    has(self.stop.flush) && self.stop.flush)"
                  message: stop.flush does not go with trigger.schedule, since all input of later
                    runs would be late. To close windows when input pauses, set
                    watermark.idleTimeout
              properties:
                sources:
                  description: The streams to read.
                  minItems: 1
                  maxItems: 64
                  type: array
                  items:
                    type: object
                    required:
                      - name
                    x-kubernetes-validations:
                      - rule: "(has(self.file) ? 1 : 0) + (has(self.redis) ? 1 : 0) + (has(self.kafka) ?
                          1 : 0) + (has(self.rate) ? 1 : 0) == 1"
                        message: set exactly one of file, redis, kafka, rate
                    properties:
                      name:
                        description: The table name that steps use, and the identity of the source's
                          offsets.
                        type: string
                        maxLength: 63
                        pattern: ^[A-Za-z_][A-Za-z0-9_-]*$
                      file:
                        description: Reads each file once, oldest first.
                        type: object
                        required:
                          - path
                        properties:
                          path:
                            description: A file, folder or glob, plain or compressed as .gz or .zst.
                            type: string
                            minLength: 1
                            maxLength: 4096
                          maxFilesPerTrigger:
                            description: The most files in one batch.
                            type: integer
                            minimum: 1
                          minFileAge:
                            description: "How long a file must be unchanged to be read. Default: 0s."
                            type: string
                            maxLength: 64
                            pattern: ^ *(?:([0-9]{1,9}(?:\.[0-9]{1,6})?)
                              *(?:(milliseconds?|ms)|(seconds?|secs?|s)|(minutes?|mins?|m)|(hours?|h)|(days?|d)|(weeks?|w))
                              *)+$
                          forgetAfter:
                            description: "How long a deleted file is remembered as read. Default: 1h."
                            type: string
                            maxLength: 64
                            pattern: ^ *(?:([0-9]{1,9}(?:\.[0-9]{1,6})?)
                              *(?:(milliseconds?|ms)|(seconds?|secs?|s)|(minutes?|mins?|m)|(hours?|h)|(days?|d)|(weeks?|w))
                              *)+$
                      redis:
                        description: Reads Redis streams.
                        type: object
                        required:
                          - streams
                        x-kubernetes-validations:
                          - rule: "(has(self.url) ? 1 : 0) + (has(self.urlFrom) ? 1 : 0) <= 1"
                            message: set at most one of url, urlFrom
                        properties:
                          url:
                            description: "The Redis to use. Default: the query's checkpoint Redis."
                            type: string
                            minLength: 1
                            maxLength: 4096
                          urlFrom:
                            description: The url, from a Secret.
                            type: object
                            required:
                              - secretKeyRef
                            properties:
                              secretKeyRef:
                                description: A key of a Secret in the query's namespace.
                                type: object
                                required:
                                  - name
                                  - key
                                properties:
                                  name:
                                    description: The Secret's name.
                                    type: string
                                    maxLength: 253
                                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                  key:
                                    description: The key within it.
                                    type: string
                                    maxLength: 253
                                    pattern: ^\.?[-\w][-.\w]*$
                          streams:
                            description: The streams to read. Each is a partition.
                            minItems: 1
                            maxItems: 1024
                            type: array
                            items:
                              type: string
                              minLength: 1
                              maxLength: 4096
                          field:
                            description: "The field that holds the record. Default: fields are columns."
                            type: string
                            minLength: 1
                            maxLength: 4096
                      kafka:
                        description: Reads the committed records of Kafka topics.
                        type: object
                        required:
                          - brokers
                          - topics
                        properties:
                          brokers:
                            description: Some of the brokers, each as HOST:PORT.
                            minItems: 1
                            maxItems: 64
                            type: array
                            items:
                              type: string
                              minLength: 1
                              maxLength: 4096
                              pattern: ^(\[[0-9a-fA-F:.]+\]|[-\w.]+)(:([1-5]?\d{1,4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]))?$
                          tls:
                            description: Connects by TLS. It may be empty.
                            type: object
                            x-kubernetes-validations:
                              - rule: "(has(self.ca) ? 1 : 0) + (has(self.caFrom) ? 1 : 0) <= 1"
                                message: set at most one of ca, caFrom
                              - rule: "(has(self.cert) ? 1 : 0) + (has(self.certFrom) ? 1 : 0) <= 1"
                                message: set at most one of cert, certFrom
                              - rule: "(has(self.key) ? 1 : 0) + (has(self.keyFrom) ? 1 : 0) <= 1"
                                message: set at most one of key, keyFrom
                              - rule: (has(self.cert) || has(self.certFrom)) == (has(self.key) ||
                                  has(self.keyFrom))
                                message: a cert and its key go together
                            properties:
                              ca:
                                description: "The certificates to trust, as PEM. Default: the public ones."
                                type: string
                                minLength: 1
                                maxLength: 262144
                              caFrom:
                                description: The ca, from a Secret.
                                type: object
                                required:
                                  - secretKeyRef
                                properties:
                                  secretKeyRef:
                                    description: A key of a Secret in the query's namespace.
                                    type: object
                                    required:
                                      - name
                                      - key
                                    properties:
                                      name:
                                        description: The Secret's name.
                                        type: string
                                        maxLength: 253
                                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                      key:
                                        description: The key within it.
                                        type: string
                                        maxLength: 253
                                        pattern: ^\.?[-\w][-.\w]*$
                              cert:
                                description: The client's certificate, as PEM.
                                type: string
                                minLength: 1
                                maxLength: 262144
                              certFrom:
                                description: The cert, from a Secret.
                                type: object
                                required:
                                  - secretKeyRef
                                properties:
                                  secretKeyRef:
                                    description: A key of a Secret in the query's namespace.
                                    type: object
                                    required:
                                      - name
                                      - key
                                    properties:
                                      name:
                                        description: The Secret's name.
                                        type: string
                                        maxLength: 253
                                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                      key:
                                        description: The key within it.
                                        type: string
                                        maxLength: 253
                                        pattern: ^\.?[-\w][-.\w]*$
                              key:
                                description: The client's private key, as PEM.
                                type: string
                                minLength: 1
                                maxLength: 262144
                              keyFrom:
                                description: The key, from a Secret.
                                type: object
                                required:
                                  - secretKeyRef
                                properties:
                                  secretKeyRef:
                                    description: A key of a Secret in the query's namespace.
                                    type: object
                                    required:
                                      - name
                                      - key
                                    properties:
                                      name:
                                        description: The Secret's name.
                                        type: string
                                        maxLength: 253
                                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                      key:
                                        description: The key within it.
                                        type: string
                                        maxLength: 253
                                        pattern: ^\.?[-\w][-.\w]*$
                          sasl:
                            description: Logs in with a password.
                            type: object
                            required:
                              - mechanism
                            x-kubernetes-validations:
                              - rule: "(has(self.username) ? 1 : 0) + (has(self.usernameFrom) ? 1 : 0) == 1"
                                message: set exactly one of username, usernameFrom
                              - rule: "(has(self.password) ? 1 : 0) + (has(self.passwordFrom) ? 1 : 0) == 1"
                                message: set exactly one of password, passwordFrom
                            properties:
                              mechanism:
                                description: How to log in.
                                type: string
                                enum:
                                  - PLAIN
                                  - SCRAM-SHA-256
                                  - SCRAM-SHA-512
                              username:
                                description: The user.
                                type: string
                                minLength: 1
                                maxLength: 4096
                              usernameFrom:
                                description: The username, from a Secret.
                                type: object
                                required:
                                  - secretKeyRef
                                properties:
                                  secretKeyRef:
                                    description: A key of a Secret in the query's namespace.
                                    type: object
                                    required:
                                      - name
                                      - key
                                    properties:
                                      name:
                                        description: The Secret's name.
                                        type: string
                                        maxLength: 253
                                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                      key:
                                        description: The key within it.
                                        type: string
                                        maxLength: 253
                                        pattern: ^\.?[-\w][-.\w]*$
                              password:
                                description: The user's password.
                                type: string
                                minLength: 1
                                maxLength: 4096
                              passwordFrom:
                                description: The password, from a Secret.
                                type: object
                                required:
                                  - secretKeyRef
                                properties:
                                  secretKeyRef:
                                    description: A key of a Secret in the query's namespace.
                                    type: object
                                    required:
                                      - name
                                      - key
                                    properties:
                                      name:
                                        description: The Secret's name.
                                        type: string
                                        maxLength: 253
                                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                      key:
                                        description: The key within it.
                                        type: string
                                        maxLength: 253
                                        pattern: ^\.?[-\w][-.\w]*$
                          topics:
                            description: The topics to read.
                            minItems: 1
                            maxItems: 1024
                            type: array
                            items:
                              type: string
                              maxLength: 249
                              pattern: ^[-\w.]+$
                          groupId:
                            description: A consumer group that gets a copy of the offsets.
                            type: string
                            minLength: 1
                            maxLength: 4096
                      rate:
                        description: Generates rows of timestamp TIMESTAMP, value BIGINT.
                        type: object
                        required:
                          - rowsPerSecond
                        properties:
                          rowsPerSecond:
                            description: How many rows to generate each second.
                            type: integer
                            minimum: 1
                          limit:
                            description: How many rows to generate in all.
                            type: integer
                            minimum: 0
                      format:
                        description: "How records are written. Default: json."
                        type: string
                        enum:
                          - json
                          - csv
                          - parquet
                          - text
                      csv:
                        description: Overrides what is detected in CSV input, and the defaults of CSV
                          output.
                        type: object
                        properties:
                          delimiter:
                            description: What separates fields.
                            type: string
                            minLength: 1
                            maxLength: 4
                          header:
                            description: Whether a line names the columns.
                            type: boolean
                          decimalSeparator:
                            description: What starts a fraction.
                            type: string
                            enum:
                              - "."
                              - ","
                          nullValue:
                            description: "The text that stands for null, such as NA. Default: an empty
                              field."
                            type: string
                            maxLength: 64
                          escape:
                            description: "What comes before a quote inside quotes, such as a backslash.
                              Default: a quote."
                            type: string
                            minLength: 1
                            maxLength: 1
                          forSpreadsheets:
                            description: Whether text that a spreadsheet would run as a formula has an
                              apostrophe before it.
                            type: boolean
                      encoding:
                        description: "The text encoding, such as windows-1252 or utf-16le. Default:
                          UTF-8."
                        type: string
                        minLength: 1
                        maxLength: 4096
                      schema:
                        description: 'The columns, as SQL: "page VARCHAR, ts TIMESTAMP". Names match
                          whatever their letter case.'
                        type: string
                        minLength: 1
                        maxLength: 262144
                      timestampFormat:
                        description: epochSeconds, epochMillis, epochMicros, epochNanos or a strptime
                          pattern. ISO 8601 always fits.
                        type: string
                        minLength: 1
                        maxLength: 4096
                      primaryKey:
                        description: Makes the source a table, in which a record is its row's newest
                          version.
                        minItems: 1
                        maxItems: 64
                        type: array
                        items:
                          type: string
                          minLength: 1
                          maxLength: 4096
                      envelope:
                        description: Reads Debezium's change events. Needs primaryKey.
                        type: string
                        enum:
                          - debezium
                      watermark:
                        description: Gives the source an event time.
                        type: object
                        required:
                          - column
                        properties:
                          column:
                            description: The TIMESTAMP column that holds the event time.
                            type: string
                            minLength: 1
                            maxLength: 4096
                          delay:
                            description: "How far the watermark trails the highest event time. Default: 0s."
                            type: string
                            maxLength: 64
                            pattern: ^ *(?:([0-9]{1,9}(?:\.[0-9]{1,6})?)
                              *(?:(milliseconds?|ms)|(seconds?|secs?|s)|(minutes?|mins?|m)|(hours?|h)|(days?|d)|(weeks?|w))
                              *)+$
                          maxFutureSkew:
                            description: "A time further ahead of the clock does not count. Default: 1h."
                            type: string
                            maxLength: 64
                            pattern: ^ *(?:([0-9]{1,9}(?:\.[0-9]{1,6})?)
                              *(?:(milliseconds?|ms)|(seconds?|secs?|s)|(minutes?|mins?|m)|(hours?|h)|(days?|d)|(weeks?|w))
                              *)+$
                          idleTimeout:
                            description: After this long without input, the watermark moves on at the
                              clock's pace.
                            type: string
                            maxLength: 64
                            pattern: ^ *(?:([0-9]{1,9}(?:\.[0-9]{1,6})?)
                              *(?:(milliseconds?|ms)|(seconds?|secs?|s)|(minutes?|mins?|m)|(hours?|h)|(days?|d)|(weeks?|w))
                              *)+$
                      startFrom:
                        description: "earliest, latest or a timestamp. Counts only at the source's first
                          start. Default: earliest."
                        type: string
                        minLength: 1
                        maxLength: 4096
                      maxRowsPerTrigger:
                        description: The most rows in one batch.
                        type: integer
                        minimum: 1
                      onBadRecord:
                        description: "What a bad record does. Default: deadLetter when spec.deadLetters
                          is set, else fail."
                        type: string
                        enum:
                          - deadLetter
                          - fail
                          - skip
                      onDataLoss:
                        description: "What happens when unread input was removed or replaced. Default:
                          fail."
                        type: string
                        enum:
                          - fail
                          - skip
                tables:
                  description: Static inputs for lookup joins.
                  maxItems: 64
                  type: array
                  items:
                    type: object
                    required:
                      - name
                    x-kubernetes-validations:
                      - rule: "(has(self.file) ? 1 : 0) + (has(self.postgres) ? 1 : 0) == 1"
                        message: set exactly one of file, postgres
                    properties:
                      name:
                        description: The table name that steps use.
                        type: string
                        maxLength: 63
                        pattern: ^[A-Za-z_][A-Za-z0-9_-]*$
                      file:
                        description: Reads the table from files.
                        type: object
                        required:
                          - path
                        properties:
                          path:
                            description: A file, folder or glob, plain or compressed as .gz or .zst.
                            type: string
                            minLength: 1
                            maxLength: 4096
                      postgres:
                        description: Reads the table from a query in Postgres.
                        type: object
                        required:
                          - sql
                        x-kubernetes-validations:
                          - rule: "(has(self.url) ? 1 : 0) + (has(self.urlFrom) ? 1 : 0) == 1"
                            message: set exactly one of url, urlFrom
                        properties:
                          url:
                            description: The database, as postgres://USER:PASSWORD@HOST:PORT/NAME.
                            type: string
                            minLength: 1
                            maxLength: 4096
                          urlFrom:
                            description: The url, from a Secret.
                            type: object
                            required:
                              - secretKeyRef
                            properties:
                              secretKeyRef:
                                description: A key of a Secret in the query's namespace.
                                type: object
                                required:
                                  - name
                                  - key
                                properties:
                                  name:
                                    description: The Secret's name.
                                    type: string
                                    maxLength: 253
                                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                  key:
                                    description: The key within it.
                                    type: string
                                    maxLength: 253
                                    pattern: ^\.?[-\w][-.\w]*$
                          sql:
                            description: The SELECT that gives the rows.
                            type: string
                            minLength: 1
                            maxLength: 262144
                      format:
                        description: "How records are written. Default: json."
                        type: string
                        enum:
                          - json
                          - csv
                          - parquet
                          - text
                      csv:
                        description: Overrides what is detected in CSV input, and the defaults of CSV
                          output.
                        type: object
                        properties:
                          delimiter:
                            description: What separates fields.
                            type: string
                            minLength: 1
                            maxLength: 4
                          header:
                            description: Whether a line names the columns.
                            type: boolean
                          decimalSeparator:
                            description: What starts a fraction.
                            type: string
                            enum:
                              - "."
                              - ","
                          nullValue:
                            description: "The text that stands for null, such as NA. Default: an empty
                              field."
                            type: string
                            maxLength: 64
                          escape:
                            description: "What comes before a quote inside quotes, such as a backslash.
                              Default: a quote."
                            type: string
                            minLength: 1
                            maxLength: 1
                          forSpreadsheets:
                            description: Whether text that a spreadsheet would run as a formula has an
                              apostrophe before it.
                            type: boolean
                      encoding:
                        description: "The text encoding, such as windows-1252 or utf-16le. Default:
                          UTF-8."
                        type: string
                        minLength: 1
                        maxLength: 4096
                      schema:
                        description: 'The columns, as SQL: "page VARCHAR, ts TIMESTAMP". Names match
                          whatever their letter case.'
                        type: string
                        minLength: 1
                        maxLength: 262144
                      timestampFormat:
                        description: epochSeconds, epochMillis, epochMicros, epochNanos or a strptime
                          pattern. ISO 8601 always fits.
                        type: string
                        minLength: 1
                        maxLength: 4096
                      refresh:
                        description: "How often the table is read again. Default: never."
                        type: string
                        maxLength: 64
                        pattern: ^ *(?:([0-9]{1,9}(?:\.[0-9]{1,6})?)
                          *(?:(milliseconds?|ms)|(seconds?|secs?|s)|(minutes?|mins?|m)|(hours?|h)|(days?|d)|(weeks?|w))
                          *)+$
                steps:
                  description: What to compute, in order.
                  maxItems: 256
                  type: array
                  items:
                    type: object
                    required:
                      - name
                    x-kubernetes-validations:
                      - rule: "(has(self.sql) ? 1 : 0) + (has(self.process) ? 1 : 0) +
                          (has(self.reassemble) ? 1 : 0) == 1"
                        message: set exactly one of sql, process, reassemble
                      - rule: "!has(self.scope) || has(self.sql)"
                        message: scope goes only with sql
                    properties:
                      name:
                        description: The table name that later steps use, and the identity of the step's
                          state.
                        type: string
                        maxLength: 63
                        pattern: ^[A-Za-z_][A-Za-z0-9_-]*$
                      sql:
                        description: One DuckDB SELECT.
                        type: string
                        minLength: 1
                        maxLength: 262144
                      process:
                        description: Runs your code on each row, with keyed state and timers.
                        type: object
                        required:
                          - from
                          - schema
                          - code
                        properties:
                          from:
                            description: The source or earlier step to read.
                            type: string
                            maxLength: 63
                            pattern: ^[A-Za-z_][A-Za-z0-9_-]*$
                          keyBy:
                            description: The columns that make up the key. May be empty.
                            maxItems: 64
                            type: array
                            items:
                              type: string
                              minLength: 1
                              maxLength: 4096
                          order:
                            description: "With eventTime, rows wait for the watermark and then come sorted.
                              Default: arrival."
                            type: string
                            enum:
                              - arrival
                              - eventTime
                          schema:
                            description: 'The columns, as SQL: "page VARCHAR, ts TIMESTAMP". Names match
                              whatever their letter case.'
                            type: string
                            minLength: 1
                            maxLength: 262144
                          code:
                            description: A TypeScript or JavaScript module that exports onRow, and maybe
                              onTimer.
                            type: string
                            minLength: 1
                            maxLength: 262144
                          timers:
                            description: "What timers follow. Default: the watermark, or the clock when
                              there is none."
                            type: string
                            enum:
                              - watermark
                              - clock
                          eventTime:
                            description: The output column that holds the rows' event time.
                            type: string
                            minLength: 1
                            maxLength: 4096
                      reassemble:
                        description: Joins fragments into whole messages.
                        type: object
                        required:
                          - from
                          - column
                          - delimiter
                        properties:
                          from:
                            description: The source or earlier step to read.
                            type: string
                            maxLength: 63
                            pattern: ^[A-Za-z_][A-Za-z0-9_-]*$
                          keyBy:
                            description: The columns that make up the key. May be empty.
                            maxItems: 64
                            type: array
                            items:
                              type: string
                              minLength: 1
                              maxLength: 4096
                          order:
                            description: "With eventTime, rows wait for the watermark and then come sorted.
                              Default: arrival."
                            type: string
                            enum:
                              - arrival
                              - eventTime
                          column:
                            description: The VARCHAR column that holds the fragments.
                            type: string
                            minLength: 1
                            maxLength: 4096
                          delimiter:
                            description: What ends a message.
                            type: string
                            minLength: 1
                            maxLength: 4096
                          timeout:
                            description: How long a message may stay unfinished.
                            type: string
                            maxLength: 64
                            pattern: ^ *(?:([0-9]{1,9}(?:\.[0-9]{1,6})?)
                              *(?:(milliseconds?|ms)|(seconds?|secs?|s)|(minutes?|mins?|m)|(hours?|h)|(days?|d)|(weeks?|w))
                              *)+$
                          maxBytes:
                            description: "How large a message may grow. Default: 16777216."
                            type: integer
                            minimum: 1
                      scope:
                        description: With batch, any SQL runs on each batch by itself.
                        type: string
                        enum:
                          - batch
                      watermark:
                        description: Makes one of its output columns the event time of the steps after
                          it.
                        type: object
                        required:
                          - column
                        properties:
                          column:
                            description: The TIMESTAMP column that holds the event time.
                            type: string
                            minLength: 1
                            maxLength: 4096
                          delay:
                            description: "How far the watermark trails the highest event time. Default: 0s."
                            type: string
                            maxLength: 64
                            pattern: ^ *(?:([0-9]{1,9}(?:\.[0-9]{1,6})?)
                              *(?:(milliseconds?|ms)|(seconds?|secs?|s)|(minutes?|mins?|m)|(hours?|h)|(days?|d)|(weeks?|w))
                              *)+$
                          maxFutureSkew:
                            description: "A time further ahead of the clock does not count. Default: 1h."
                            type: string
                            maxLength: 64
                            pattern: ^ *(?:([0-9]{1,9}(?:\.[0-9]{1,6})?)
                              *(?:(milliseconds?|ms)|(seconds?|secs?|s)|(minutes?|mins?|m)|(hours?|h)|(days?|d)|(weeks?|w))
                              *)+$
                          idleTimeout:
                            description: After this long without input, the watermark moves on at the
                              clock's pace.
                            type: string
                            maxLength: 64
                            pattern: ^ *(?:([0-9]{1,9}(?:\.[0-9]{1,6})?)
                              *(?:(milliseconds?|ms)|(seconds?|secs?|s)|(minutes?|mins?|m)|(hours?|h)|(days?|d)|(weeks?|w))
                              *)+$
                      stateTtl:
                        description: How long a key is kept after its last change.
                        type: string
                        maxLength: 64
                        pattern: ^ *(?:([0-9]{1,9}(?:\.[0-9]{1,6})?)
                          *(?:(milliseconds?|ms)|(seconds?|secs?|s)|(minutes?|mins?|m)|(hours?|h)|(days?|d)|(weeks?|w))
                          *)+$
                      onError:
                        description: "What a row that fails does. Default: deadLetter when
                          spec.deadLetters is set, else fail."
                        type: string
                        enum:
                          - deadLetter
                          - fail
                          - skip
                sinks:
                  description: Where results go.
                  minItems: 1
                  maxItems: 64
                  type: array
                  items:
                    type: object
                    required:
                      - name
                    x-kubernetes-validations:
                      - rule: "(has(self.console) ? 1 : 0) + (has(self.file) ? 1 : 0) + (has(self.redis)
                          ? 1 : 0) + (has(self.postgres) ? 1 : 0) +
                          (has(self.kafka) ? 1 : 0) + (has(self.http) ? 1 : 0)
                          == 1"
                        message: set exactly one of console, file, redis, postgres, kafka, http
                    properties:
                      name:
                        description: The identity of output that waits for this sink.
                        type: string
                        maxLength: 63
                        pattern: ^[A-Za-z_][A-Za-z0-9_-]*$
                      from:
                        description: "What to write. Default: the last step, or the only source."
                        type: string
                        maxLength: 63
                        pattern: ^[A-Za-z_][A-Za-z0-9_-]*$
                      outputMode:
                        description: "Final rows (append), rows that got input (update), all rows
                          (complete) or inserts and deletes (changes). Default:
                          append, but with keyBy a changing result is mirrored."
                        type: string
                        enum:
                          - append
                          - update
                          - complete
                          - changes
                      console:
                        description: Writes to standard output, at least once.
                        type: object
                      file:
                        description: Writes whole files, exactly once.
                        type: object
                        required:
                          - path
                        properties:
                          path:
                            description: The folder to write to.
                            type: string
                            minLength: 1
                            maxLength: 4096
                          partitionBy:
                            description: Columns that become folders, as column=value.
                            maxItems: 64
                            type: array
                            items:
                              type: string
                              minLength: 1
                              maxLength: 4096
                      redis:
                        description: Writes a Redis stream or hashes, exactly once.
                        type: object
                        x-kubernetes-validations:
                          - rule: "(has(self.url) ? 1 : 0) + (has(self.urlFrom) ? 1 : 0) <= 1"
                            message: set at most one of url, urlFrom
                          - rule: "(has(self.stream) ? 1 : 0) + (has(self.keyPrefix) ? 1 : 0) == 1"
                            message: set exactly one of stream, keyPrefix
                          - rule: "!has(self.field) || has(self.stream)"
                            message: field goes only with stream
                          - rule: "!has(self.maxLen) || has(self.stream)"
                            message: maxLen goes only with stream
                          - rule: "!has(self.keyBy) || has(self.keyPrefix)"
                            message: keyBy goes only with keyPrefix
                          - rule: "!has(self.keyPrefix) || has(self.keyBy)"
                            message: keyPrefix goes only with keyBy
                        properties:
                          url:
                            description: "The Redis to use. Default: the query's checkpoint Redis."
                            type: string
                            minLength: 1
                            maxLength: 4096
                          urlFrom:
                            description: The url, from a Secret.
                            type: object
                            required:
                              - secretKeyRef
                            properties:
                              secretKeyRef:
                                description: A key of a Secret in the query's namespace.
                                type: object
                                required:
                                  - name
                                  - key
                                properties:
                                  name:
                                    description: The Secret's name.
                                    type: string
                                    maxLength: 253
                                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                  key:
                                    description: The key within it.
                                    type: string
                                    maxLength: 253
                                    pattern: ^\.?[-\w][-.\w]*$
                          stream:
                            description: The stream that gets an entry per row.
                            type: string
                            minLength: 1
                            maxLength: 4096
                          field:
                            description: "The field that holds the row. Default: a field per column."
                            type: string
                            minLength: 1
                            maxLength: 4096
                          maxLen:
                            description: About how many entries the stream keeps.
                            type: integer
                            minimum: 1
                          keyPrefix:
                            description: Writes a hash per key, under this prefix.
                            type: string
                            minLength: 1
                            maxLength: 4096
                          keyBy:
                            description: The columns that make up a hash's key.
                            maxItems: 64
                            type: array
                            items:
                              type: string
                              minLength: 1
                              maxLength: 4096
                      postgres:
                        description: Inserts or upserts rows, exactly once.
                        type: object
                        required:
                          - table
                        x-kubernetes-validations:
                          - rule: "(has(self.url) ? 1 : 0) + (has(self.urlFrom) ? 1 : 0) == 1"
                            message: set exactly one of url, urlFrom
                        properties:
                          url:
                            description: The database, as postgres://USER:PASSWORD@HOST:PORT/NAME.
                            type: string
                            minLength: 1
                            maxLength: 4096
                          urlFrom:
                            description: The url, from a Secret.
                            type: object
                            required:
                              - secretKeyRef
                            properties:
                              secretKeyRef:
                                description: A key of a Secret in the query's namespace.
                                type: object
                                required:
                                  - name
                                  - key
                                properties:
                                  name:
                                    description: The Secret's name.
                                    type: string
                                    maxLength: 253
                                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                  key:
                                    description: The key within it.
                                    type: string
                                    maxLength: 253
                                    pattern: ^\.?[-\w][-.\w]*$
                          table:
                            description: TABLE or SCHEMA.TABLE. It is created when missing.
                            type: string
                            minLength: 1
                            maxLength: 4096
                          keyBy:
                            description: "Upserts by these columns. Default: inserts."
                            minItems: 1
                            maxItems: 64
                            type: array
                            items:
                              type: string
                              minLength: 1
                              maxLength: 4096
                      kafka:
                        description: Writes in transactions, exactly once.
                        type: object
                        required:
                          - brokers
                          - topic
                        properties:
                          brokers:
                            description: Some of the brokers, each as HOST:PORT.
                            minItems: 1
                            maxItems: 64
                            type: array
                            items:
                              type: string
                              minLength: 1
                              maxLength: 4096
                              pattern: ^(\[[0-9a-fA-F:.]+\]|[-\w.]+)(:([1-5]?\d{1,4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]))?$
                          tls:
                            description: Connects by TLS. It may be empty.
                            type: object
                            x-kubernetes-validations:
                              - rule: "(has(self.ca) ? 1 : 0) + (has(self.caFrom) ? 1 : 0) <= 1"
                                message: set at most one of ca, caFrom
                              - rule: "(has(self.cert) ? 1 : 0) + (has(self.certFrom) ? 1 : 0) <= 1"
                                message: set at most one of cert, certFrom
                              - rule: "(has(self.key) ? 1 : 0) + (has(self.keyFrom) ? 1 : 0) <= 1"
                                message: set at most one of key, keyFrom
                              - rule: (has(self.cert) || has(self.certFrom)) == (has(self.key) ||
                                  has(self.keyFrom))
                                message: a cert and its key go together
                            properties:
                              ca:
                                description: "The certificates to trust, as PEM. Default: the public ones."
                                type: string
                                minLength: 1
                                maxLength: 262144
                              caFrom:
                                description: The ca, from a Secret.
                                type: object
                                required:
                                  - secretKeyRef
                                properties:
                                  secretKeyRef:
                                    description: A key of a Secret in the query's namespace.
                                    type: object
                                    required:
                                      - name
                                      - key
                                    properties:
                                      name:
                                        description: The Secret's name.
                                        type: string
                                        maxLength: 253
                                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                      key:
                                        description: The key within it.
                                        type: string
                                        maxLength: 253
                                        pattern: ^\.?[-\w][-.\w]*$
                              cert:
                                description: The client's certificate, as PEM.
                                type: string
                                minLength: 1
                                maxLength: 262144
                              certFrom:
                                description: The cert, from a Secret.
                                type: object
                                required:
                                  - secretKeyRef
                                properties:
                                  secretKeyRef:
                                    description: A key of a Secret in the query's namespace.
                                    type: object
                                    required:
                                      - name
                                      - key
                                    properties:
                                      name:
                                        description: The Secret's name.
                                        type: string
                                        maxLength: 253
                                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                      key:
                                        description: The key within it.
                                        type: string
                                        maxLength: 253
                                        pattern: ^\.?[-\w][-.\w]*$
                              key:
                                description: The client's private key, as PEM.
                                type: string
                                minLength: 1
                                maxLength: 262144
                              keyFrom:
                                description: The key, from a Secret.
                                type: object
                                required:
                                  - secretKeyRef
                                properties:
                                  secretKeyRef:
                                    description: A key of a Secret in the query's namespace.
                                    type: object
                                    required:
                                      - name
                                      - key
                                    properties:
                                      name:
                                        description: The Secret's name.
                                        type: string
                                        maxLength: 253
                                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                      key:
                                        description: The key within it.
                                        type: string
                                        maxLength: 253
                                        pattern: ^\.?[-\w][-.\w]*$
                          sasl:
                            description: Logs in with a password.
                            type: object
                            required:
                              - mechanism
                            x-kubernetes-validations:
                              - rule: "(has(self.username) ? 1 : 0) + (has(self.usernameFrom) ? 1 : 0) == 1"
                                message: set exactly one of username, usernameFrom
                              - rule: "(has(self.password) ? 1 : 0) + (has(self.passwordFrom) ? 1 : 0) == 1"
                                message: set exactly one of password, passwordFrom
                            properties:
                              mechanism:
                                description: How to log in.
                                type: string
                                enum:
                                  - PLAIN
                                  - SCRAM-SHA-256
                                  - SCRAM-SHA-512
                              username:
                                description: The user.
                                type: string
                                minLength: 1
                                maxLength: 4096
                              usernameFrom:
                                description: The username, from a Secret.
                                type: object
                                required:
                                  - secretKeyRef
                                properties:
                                  secretKeyRef:
                                    description: A key of a Secret in the query's namespace.
                                    type: object
                                    required:
                                      - name
                                      - key
                                    properties:
                                      name:
                                        description: The Secret's name.
                                        type: string
                                        maxLength: 253
                                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                      key:
                                        description: The key within it.
                                        type: string
                                        maxLength: 253
                                        pattern: ^\.?[-\w][-.\w]*$
                              password:
                                description: The user's password.
                                type: string
                                minLength: 1
                                maxLength: 4096
                              passwordFrom:
                                description: The password, from a Secret.
                                type: object
                                required:
                                  - secretKeyRef
                                properties:
                                  secretKeyRef:
                                    description: A key of a Secret in the query's namespace.
                                    type: object
                                    required:
                                      - name
                                      - key
                                    properties:
                                      name:
                                        description: The Secret's name.
                                        type: string
                                        maxLength: 253
                                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                      key:
                                        description: The key within it.
                                        type: string
                                        maxLength: 253
                                        pattern: ^\.?[-\w][-.\w]*$
                          topic:
                            description: The topic that gets a record per row.
                            type: string
                            maxLength: 249
                            pattern: ^[-\w.]+$
                          keyBy:
                            description: The columns that make up a record's key.
                            minItems: 1
                            maxItems: 64
                            type: array
                            items:
                              type: string
                              minLength: 1
                              maxLength: 4096
                      http:
                        description: POSTs JSON arrays, at least once.
                        type: object
                        x-kubernetes-validations:
                          - rule: "(has(self.url) ? 1 : 0) + (has(self.urlFrom) ? 1 : 0) == 1"
                            message: set exactly one of url, urlFrom
                        properties:
                          url:
                            description: Where to POST.
                            type: string
                            minLength: 1
                            maxLength: 4096
                          urlFrom:
                            description: The url, from a Secret.
                            type: object
                            required:
                              - secretKeyRef
                            properties:
                              secretKeyRef:
                                description: A key of a Secret in the query's namespace.
                                type: object
                                required:
                                  - name
                                  - key
                                properties:
                                  name:
                                    description: The Secret's name.
                                    type: string
                                    maxLength: 253
                                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                  key:
                                    description: The key within it.
                                    type: string
                                    maxLength: 253
                                    pattern: ^\.?[-\w][-.\w]*$
                          headers:
                            description: Headers for each request, by name.
                            type: object
                            additionalProperties:
                              type: string
                              minLength: 1
                              maxLength: 4096
                          headersFrom:
                            description: More headers, from Secrets.
                            type: object
                            additionalProperties:
                              type: object
                              required:
                                - secretKeyRef
                              properties:
                                secretKeyRef:
                                  description: A key of a Secret in the query's namespace.
                                  type: object
                                  required:
                                    - name
                                    - key
                                  properties:
                                    name:
                                      description: The Secret's name.
                                      type: string
                                      maxLength: 253
                                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                    key:
                                      description: The key within it.
                                      type: string
                                      maxLength: 253
                                      pattern: ^\.?[-\w][-.\w]*$
                      format:
                        description: "How records are written. Default: json."
                        type: string
                        enum:
                          - json
                          - csv
                          - parquet
                          - text
                      csv:
                        description: Overrides what is detected in CSV input, and the defaults of CSV
                          output.
                        type: object
                        properties:
                          delimiter:
                            description: What separates fields.
                            type: string
                            minLength: 1
                            maxLength: 4
                          header:
                            description: Whether a line names the columns.
                            type: boolean
                          decimalSeparator:
                            description: What starts a fraction.
                            type: string
                            enum:
                              - "."
                              - ","
                          nullValue:
                            description: "The text that stands for null, such as NA. Default: an empty
                              field."
                            type: string
                            maxLength: 64
                          escape:
                            description: "What comes before a quote inside quotes, such as a backslash.
                              Default: a quote."
                            type: string
                            minLength: 1
                            maxLength: 1
                          forSpreadsheets:
                            description: Whether text that a spreadsheet would run as a formula has an
                              apostrophe before it.
                            type: boolean
                      onError:
                        description: "What a refused row does. Default: deadLetter when spec.deadLetters
                          is set, else fail."
                        type: string
                        enum:
                          - deadLetter
                          - fail
                          - skip
                      onDataLoss:
                        description: "What to do when the destination has lost output that it confirmed.
                          Default: fail."
                        type: string
                        enum:
                          - fail
                          - skip
                deadLetters:
                  description: Where bad records, late rows and failed rows go.
                  type: object
                  x-kubernetes-validations:
                    - rule: "(has(self.console) ? 1 : 0) + (has(self.file) ? 1 : 0) + (has(self.redis)
                        ? 1 : 0) + (has(self.postgres) ? 1 : 0) +
                        (has(self.kafka) ? 1 : 0) + (has(self.http) ? 1 : 0) ==
                        1"
                      message: set exactly one of console, file, redis, postgres, kafka, http
                  properties:
                    console:
                      description: Writes to standard output, at least once.
                      type: object
                    file:
                      description: Writes whole files, exactly once.
                      type: object
                      required:
                        - path
                      properties:
                        path:
                          description: The folder to write to.
                          type: string
                          minLength: 1
                          maxLength: 4096
                        partitionBy:
                          description: Columns that become folders, as column=value.
                          maxItems: 64
                          type: array
                          items:
                            type: string
                            minLength: 1
                            maxLength: 4096
                    redis:
                      description: Writes a Redis stream or hashes, exactly once.
                      type: object
                      x-kubernetes-validations:
                        - rule: "(has(self.url) ? 1 : 0) + (has(self.urlFrom) ? 1 : 0) <= 1"
                          message: set at most one of url, urlFrom
                        - rule: "(has(self.stream) ? 1 : 0) + (has(self.keyPrefix) ? 1 : 0) == 1"
                          message: set exactly one of stream, keyPrefix
                        - rule: "!has(self.field) || has(self.stream)"
                          message: field goes only with stream
                        - rule: "!has(self.maxLen) || has(self.stream)"
                          message: maxLen goes only with stream
                        - rule: "!has(self.keyBy) || has(self.keyPrefix)"
                          message: keyBy goes only with keyPrefix
                        - rule: "!has(self.keyPrefix) || has(self.keyBy)"
                          message: keyPrefix goes only with keyBy
                      properties:
                        url:
                          description: "The Redis to use. Default: the query's checkpoint Redis."
                          type: string
                          minLength: 1
                          maxLength: 4096
                        urlFrom:
                          description: The url, from a Secret.
                          type: object
                          required:
                            - secretKeyRef
                          properties:
                            secretKeyRef:
                              description: A key of a Secret in the query's namespace.
                              type: object
                              required:
                                - name
                                - key
                              properties:
                                name:
                                  description: The Secret's name.
                                  type: string
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                key:
                                  description: The key within it.
                                  type: string
                                  maxLength: 253
                                  pattern: ^\.?[-\w][-.\w]*$
                        stream:
                          description: The stream that gets an entry per row.
                          type: string
                          minLength: 1
                          maxLength: 4096
                        field:
                          description: "The field that holds the row. Default: a field per column."
                          type: string
                          minLength: 1
                          maxLength: 4096
                        maxLen:
                          description: About how many entries the stream keeps.
                          type: integer
                          minimum: 1
                        keyPrefix:
                          description: Writes a hash per key, under this prefix.
                          type: string
                          minLength: 1
                          maxLength: 4096
                        keyBy:
                          description: The columns that make up a hash's key.
                          maxItems: 64
                          type: array
                          items:
                            type: string
                            minLength: 1
                            maxLength: 4096
                    postgres:
                      description: Inserts or upserts rows, exactly once.
                      type: object
                      required:
                        - table
                      x-kubernetes-validations:
                        - rule: "(has(self.url) ? 1 : 0) + (has(self.urlFrom) ? 1 : 0) == 1"
                          message: set exactly one of url, urlFrom
                      properties:
                        url:
                          description: The database, as postgres://USER:PASSWORD@HOST:PORT/NAME.
                          type: string
                          minLength: 1
                          maxLength: 4096
                        urlFrom:
                          description: The url, from a Secret.
                          type: object
                          required:
                            - secretKeyRef
                          properties:
                            secretKeyRef:
                              description: A key of a Secret in the query's namespace.
                              type: object
                              required:
                                - name
                                - key
                              properties:
                                name:
                                  description: The Secret's name.
                                  type: string
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                key:
                                  description: The key within it.
                                  type: string
                                  maxLength: 253
                                  pattern: ^\.?[-\w][-.\w]*$
                        table:
                          description: TABLE or SCHEMA.TABLE. It is created when missing.
                          type: string
                          minLength: 1
                          maxLength: 4096
                        keyBy:
                          description: "Upserts by these columns. Default: inserts."
                          minItems: 1
                          maxItems: 64
                          type: array
                          items:
                            type: string
                            minLength: 1
                            maxLength: 4096
                    kafka:
                      description: Writes in transactions, exactly once.
                      type: object
                      required:
                        - brokers
                        - topic
                      properties:
                        brokers:
                          description: Some of the brokers, each as HOST:PORT.
                          minItems: 1
                          maxItems: 64
                          type: array
                          items:
                            type: string
                            minLength: 1
                            maxLength: 4096
                            pattern: ^(\[[0-9a-fA-F:.]+\]|[-\w.]+)(:([1-5]?\d{1,4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]))?$
                        tls:
                          description: Connects by TLS. It may be empty.
                          type: object
                          x-kubernetes-validations:
                            - rule: "(has(self.ca) ? 1 : 0) + (has(self.caFrom) ? 1 : 0) <= 1"
                              message: set at most one of ca, caFrom
                            - rule: "(has(self.cert) ? 1 : 0) + (has(self.certFrom) ? 1 : 0) <= 1"
                              message: set at most one of cert, certFrom
                            - rule: "(has(self.key) ? 1 : 0) + (has(self.keyFrom) ? 1 : 0) <= 1"
                              message: set at most one of key, keyFrom
                            - rule: (has(self.cert) || has(self.certFrom)) == (has(self.key) ||
                                has(self.keyFrom))
                              message: a cert and its key go together
                          properties:
                            ca:
                              description: "The certificates to trust, as PEM. Default: the public ones."
                              type: string
                              minLength: 1
                              maxLength: 262144
                            caFrom:
                              description: The ca, from a Secret.
                              type: object
                              required:
                                - secretKeyRef
                              properties:
                                secretKeyRef:
                                  description: A key of a Secret in the query's namespace.
                                  type: object
                                  required:
                                    - name
                                    - key
                                  properties:
                                    name:
                                      description: The Secret's name.
                                      type: string
                                      maxLength: 253
                                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                    key:
                                      description: The key within it.
                                      type: string
                                      maxLength: 253
                                      pattern: ^\.?[-\w][-.\w]*$
                            cert:
                              description: The client's certificate, as PEM.
                              type: string
                              minLength: 1
                              maxLength: 262144
                            certFrom:
                              description: The cert, from a Secret.
                              type: object
                              required:
                                - secretKeyRef
                              properties:
                                secretKeyRef:
                                  description: A key of a Secret in the query's namespace.
                                  type: object
                                  required:
                                    - name
                                    - key
                                  properties:
                                    name:
                                      description: The Secret's name.
                                      type: string
                                      maxLength: 253
                                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                    key:
                                      description: The key within it.
                                      type: string
                                      maxLength: 253
                                      pattern: ^\.?[-\w][-.\w]*$
                            key:
                              description: The client's private key, as PEM.
                              type: string
                              minLength: 1
                              maxLength: 262144
                            keyFrom:
                              description: The key, from a Secret.
                              type: object
                              required:
                                - secretKeyRef
                              properties:
                                secretKeyRef:
                                  description: A key of a Secret in the query's namespace.
                                  type: object
                                  required:
                                    - name
                                    - key
                                  properties:
                                    name:
                                      description: The Secret's name.
                                      type: string
                                      maxLength: 253
                                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                    key:
                                      description: The key within it.
                                      type: string
                                      maxLength: 253
                                      pattern: ^\.?[-\w][-.\w]*$
                        sasl:
                          description: Logs in with a password.
                          type: object
                          required:
                            - mechanism
                          x-kubernetes-validations:
                            - rule: "(has(self.username) ? 1 : 0) + (has(self.usernameFrom) ? 1 : 0) == 1"
                              message: set exactly one of username, usernameFrom
                            - rule: "(has(self.password) ? 1 : 0) + (has(self.passwordFrom) ? 1 : 0) == 1"
                              message: set exactly one of password, passwordFrom
                          properties:
                            mechanism:
                              description: How to log in.
                              type: string
                              enum:
                                - PLAIN
                                - SCRAM-SHA-256
                                - SCRAM-SHA-512
                            username:
                              description: The user.
                              type: string
                              minLength: 1
                              maxLength: 4096
                            usernameFrom:
                              description: The username, from a Secret.
                              type: object
                              required:
                                - secretKeyRef
                              properties:
                                secretKeyRef:
                                  description: A key of a Secret in the query's namespace.
                                  type: object
                                  required:
                                    - name
                                    - key
                                  properties:
                                    name:
                                      description: The Secret's name.
                                      type: string
                                      maxLength: 253
                                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                    key:
                                      description: The key within it.
                                      type: string
                                      maxLength: 253
                                      pattern: ^\.?[-\w][-.\w]*$
                            password:
                              description: The user's password.
                              type: string
                              minLength: 1
                              maxLength: 4096
                            passwordFrom:
                              description: The password, from a Secret.
                              type: object
                              required:
                                - secretKeyRef
                              properties:
                                secretKeyRef:
                                  description: A key of a Secret in the query's namespace.
                                  type: object
                                  required:
                                    - name
                                    - key
                                  properties:
                                    name:
                                      description: The Secret's name.
                                      type: string
                                      maxLength: 253
                                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                    key:
                                      description: The key within it.
                                      type: string
                                      maxLength: 253
                                      pattern: ^\.?[-\w][-.\w]*$
                        topic:
                          description: The topic that gets a record per row.
                          type: string
                          maxLength: 249
                          pattern: ^[-\w.]+$
                        keyBy:
                          description: The columns that make up a record's key.
                          minItems: 1
                          maxItems: 64
                          type: array
                          items:
                            type: string
                            minLength: 1
                            maxLength: 4096
                    http:
                      description: POSTs JSON arrays, at least once.
                      type: object
                      x-kubernetes-validations:
                        - rule: "(has(self.url) ? 1 : 0) + (has(self.urlFrom) ? 1 : 0) == 1"
                          message: set exactly one of url, urlFrom
                      properties:
                        url:
                          description: Where to POST.
                          type: string
                          minLength: 1
                          maxLength: 4096
                        urlFrom:
                          description: The url, from a Secret.
                          type: object
                          required:
                            - secretKeyRef
                          properties:
                            secretKeyRef:
                              description: A key of a Secret in the query's namespace.
                              type: object
                              required:
                                - name
                                - key
                              properties:
                                name:
                                  description: The Secret's name.
                                  type: string
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                key:
                                  description: The key within it.
                                  type: string
                                  maxLength: 253
                                  pattern: ^\.?[-\w][-.\w]*$
                        headers:
                          description: Headers for each request, by name.
                          type: object
                          additionalProperties:
                            type: string
                            minLength: 1
                            maxLength: 4096
                        headersFrom:
                          description: More headers, from Secrets.
                          type: object
                          additionalProperties:
                            type: object
                            required:
                              - secretKeyRef
                            properties:
                              secretKeyRef:
                                description: A key of a Secret in the query's namespace.
                                type: object
                                required:
                                  - name
                                  - key
                                properties:
                                  name:
                                    description: The Secret's name.
                                    type: string
                                    maxLength: 253
                                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                  key:
                                    description: The key within it.
                                    type: string
                                    maxLength: 253
                                    pattern: ^\.?[-\w][-.\w]*$
                    format:
                      description: "How records are written. Default: json."
                      type: string
                      enum:
                        - json
                        - csv
                        - parquet
                        - text
                    csv:
                      description: Overrides what is detected in CSV input, and the defaults of CSV
                        output.
                      type: object
                      properties:
                        delimiter:
                          description: What separates fields.
                          type: string
                          minLength: 1
                          maxLength: 4
                        header:
                          description: Whether a line names the columns.
                          type: boolean
                        decimalSeparator:
                          description: What starts a fraction.
                          type: string
                          enum:
                            - "."
                            - ","
                        nullValue:
                          description: "The text that stands for null, such as NA. Default: an empty
                            field."
                          type: string
                          maxLength: 64
                        escape:
                          description: "What comes before a quote inside quotes, such as a backslash.
                            Default: a quote."
                          type: string
                          minLength: 1
                          maxLength: 1
                        forSpreadsheets:
                          description: Whether text that a spreadsheet would run as a formula has an
                            apostrophe before it.
                          type: boolean
                    onDataLoss:
                      description: "What to do when the destination has lost output that it confirmed.
                        Default: fail."
                      type: string
                      enum:
                        - fail
                        - skip
                timeZone:
                  description: "The zone of times without an offset, of day windows and of
                    trigger.schedule. Default: UTC."
                  type: string
                  minLength: 1
                  maxLength: 4096
                trigger:
                  description: "When batches start. Default: as soon as there is input."
                  type: object
                  x-kubernetes-validations:
                    - rule: "(has(self.processingTime) ? 1 : 0) + (has(self.availableNow) ? 1 : 0) +
                        (has(self.adaptive) ? 1 : 0) + (has(self.schedule) ? 1 :
                        0) <= 1"
                      message: set at most one of processingTime, availableNow, adaptive, schedule
                  properties:
                    processingTime:
                      description: Starts a batch this often.
                      type: string
                      maxLength: 64
                      pattern: ^ *(?:([0-9]{1,9}(?:\.[0-9]{1,6})?)
                        *(?:(milliseconds?|ms)|(seconds?|secs?|s)|(minutes?|mins?|m)|(hours?|h)|(days?|d)|(weeks?|w))
                        *)+$
                    availableNow:
                      description: Reads all input present, then completes.
                      type: boolean
                      enum:
                        - true
                    adaptive:
                      description: Finds the shortest interval that keeps up.
                      type: object
                      properties:
                        min:
                          description: "The shortest interval. Default: 1s."
                          type: string
                          maxLength: 64
                          pattern: ^ *(?:([0-9]{1,9}(?:\.[0-9]{1,6})?)
                            *(?:(milliseconds?|ms)|(seconds?|secs?|s)|(minutes?|mins?|m)|(hours?|h)|(days?|d)|(weeks?|w))
                            *)+$
                        max:
                          description: "The longest interval. Default: 1m."
                          type: string
                          maxLength: 64
                          pattern: ^ *(?:([0-9]{1,9}(?:\.[0-9]{1,6})?)
                            *(?:(milliseconds?|ms)|(seconds?|secs?|s)|(minutes?|mins?|m)|(hours?|h)|(days?|d)|(weeks?|w))
                            *)+$
                    schedule:
                      description: At these times in timeZone, reads all input present. No pod runs in
                        between.
                      type: string
                      maxLength: 256
                      x-kubernetes-validations:
                        - rule: self.matches('^
                            *(@(hourly|daily|midnight|weekly|monthly|yearly|annually)|([*?]|([0-5]?[0-9])(-([0-5]?[0-9]))?)(/[1-9][0-9]?)?(,([*?]|([0-5]?[0-9])(-([0-5]?[0-9]))?)(/[1-9][0-9]?)?)*
                            +([*?]|([01]?[0-9]|2[0-3])(-([01]?[0-9]|2[0-3]))?)(/[1-9][0-9]?)?(,([*?]|([01]?[0-9]|2[0-3])(-([01]?[0-9]|2[0-3]))?)(/[1-9][0-9]?)?)*
                            +([*?]|(0?[1-9]|[12][0-9]|3[01]|L)(-(0?[1-9]|[12][0-9]|3[01]|L))?)(/[1-9][0-9]?)?(,([*?]|(0?[1-9]|[12][0-9]|3[01]|L)(-(0?[1-9]|[12][0-9]|3[01]|L))?)(/[1-9][0-9]?)?)*
                            +([*?]|(0?[1-9]|1[0-2]|[A-Za-z]{3})(-(0?[1-9]|1[0-2]|[A-Za-z]{3}))?)(/[1-9][0-9]?)?(,([*?]|(0?[1-9]|1[0-2]|[A-Za-z]{3})(-(0?[1-9]|1[0-2]|[A-Za-z]{3}))?)(/[1-9][0-9]?)?)*
                            +([*?]|((0?[0-7]|[A-Za-z]{3})(#[1-5L])?)(-((0?[0-7]|[A-Za-z]{3})(#[1-5L])?))?)(/[1-9][0-9]?)?(,([*?]|((0?[0-7]|[A-Za-z]{3})(#[1-5L])?)(-((0?[0-7]|[A-Za-z]{3})(#[1-5L])?))?)(/[1-9][0-9]?)?)*)
                            *$')
                          message: must be a cron expression (minute, hour, day of month, month, day of
                            week) such as '30 2 * * MON-FRI', or a nickname such
                            as '@hourly'
                migrations:
                  description: What a change does to stored state, where that is not plain. Each
                    applies once.
                  maxItems: 256
                  type: array
                  items:
                    type: object
                    required:
                      - id
                    x-kubernetes-validations:
                      - rule: "(has(self.step) ? 1 : 0) + (has(self.source) ? 1 : 0) == 1"
                        message: set exactly one of step, source
                      - rule: "has(self.rebuild) ? !(has(self.discard) || has(self.set) ||
                          has(self.keep) || has(self.reset)) : has(self.discard)
                          != (has(self.renamedFrom) || has(self.set) ||
                          has(self.keep) || has(self.reset))"
                        message: write either rebuild, or discard, or some of renamedFrom, set, keep,
                          reset
                      - rule: "!has(self.source) || (!has(self.renamedFrom) && (has(self.rebuild) ||
                          has(self.discard)))"
                        message: a source takes only rebuild or discard
                      - rule: "!has(self.from) || has(self.rebuild)"
                        message: from goes only with rebuild
                    properties:
                      id:
                        description: What the entry is remembered by, once it is applied.
                        type: string
                        minLength: 1
                        maxLength: 128
                      step:
                        description: The step whose state it is about, or one of its operators, as in
                          totals#2.
                        type: string
                        maxLength: 68
                        pattern: ^[A-Za-z_][A-Za-z0-9_-]*(#[0-9]+)?$
                      source:
                        description: The source that it rebuilds from, or whose offsets it discards.
                        type: string
                        maxLength: 63
                        pattern: ^[A-Za-z_][A-Za-z0-9_-]*$
                      rebuild:
                        description: Replays the input so far into this step or source, and into all
                          that follows it.
                        type: boolean
                        enum:
                          - true
                      from:
                        description: A timestamp at which the replay begins, for when earlier input is
                          gone.
                        type: string
                        minLength: 1
                        maxLength: 4096
                      renamedFrom:
                        description: The step's earlier name.
                        type: string
                        maxLength: 63
                        pattern: ^[A-Za-z_][A-Za-z0-9_-]*$
                      set:
                        description: For each key or column, SQL over the stored ones that gives its
                          value.
                        type: object
                        additionalProperties:
                          type: string
                          minLength: 1
                          maxLength: 262144
                      keep:
                        description: Changed columns, sides of a join, or sources whose old state is
                          kept.
                        minItems: 1
                        maxItems: 256
                        type: array
                        items:
                          type: string
                          minLength: 1
                          maxLength: 4096
                      reset:
                        description: Columns, or sides of a join, that start again.
                        minItems: 1
                        maxItems: 256
                        type: array
                        items:
                          type: string
                          minLength: 1
                          maxLength: 4096
                      discard:
                        description: Drops all of the state, or of the offsets.
                        type: boolean
                        enum:
                          - true
                suspend:
                  description: "Stops the query and keeps its state. Default: false."
                  type: boolean
                stop:
                  description: How the query stops.
                  type: object
                  properties:
                    mode:
                      description: "Finish what was read (graceful), all input present (drain), or
                        nothing (immediate). Default: graceful."
                      type: string
                      enum:
                        - graceful
                        - drain
                        - immediate
                    flush:
                      description: "Emit open windows at the end of a drain or of availableNow. This
                        is final. Default: false."
                      type: boolean
                    timeout:
                      description: "After this long, a stop becomes immediate. Default: 5m."
                      type: string
                      maxLength: 64
                      pattern: ^ *(?:([0-9]{1,9}(?:\.[0-9]{1,6})?)
                        *(?:(milliseconds?|ms)|(seconds?|secs?|s)|(minutes?|mins?|m)|(hours?|h)|(days?|d)|(weeks?|w))
                        *)+$
                    when:
                      description: Conditions, any of which stops the query by itself.
                      maxItems: 16
                      type: array
                      items:
                        type: object
                        x-kubernetes-validations:
                          - rule: "(has(self.file) ? 1 : 0) + (has(self.redisKey) ? 1 : 0) +
                              (has(self.message) ? 1 : 0) + (has(self.postgres)
                              ? 1 : 0) + (has(self.idleFor) ? 1 : 0) +
                              (has(self.at) ? 1 : 0) == 1"
                            message: set exactly one of file, redisKey, message, postgres, idleFor, at
                          - rule: "!has(self.redis) || has(self.redisKey)"
                            message: redis goes only with redisKey
                        properties:
                          file:
                            description: Stops once this path exists.
                            type: string
                            minLength: 1
                            maxLength: 4096
                          redisKey:
                            description: Stops once this Redis key is set.
                            type: string
                            minLength: 1
                            maxLength: 4096
                          redis:
                            description: Where redisKey is.
                            type: object
                            x-kubernetes-validations:
                              - rule: "(has(self.url) ? 1 : 0) + (has(self.urlFrom) ? 1 : 0) <= 1"
                                message: set at most one of url, urlFrom
                            properties:
                              url:
                                description: "The Redis to use. Default: the query's checkpoint Redis."
                                type: string
                                minLength: 1
                                maxLength: 4096
                              urlFrom:
                                description: The url, from a Secret.
                                type: object
                                required:
                                  - secretKeyRef
                                properties:
                                  secretKeyRef:
                                    description: A key of a Secret in the query's namespace.
                                    type: object
                                    required:
                                      - name
                                      - key
                                    properties:
                                      name:
                                        description: The Secret's name.
                                        type: string
                                        maxLength: 253
                                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                      key:
                                        description: The key within it.
                                        type: string
                                        maxLength: 253
                                        pattern: ^\.?[-\w][-.\w]*$
                          message:
                            description: Stops once a stream gets a new entry.
                            type: object
                            required:
                              - stream
                            x-kubernetes-validations:
                              - rule: "(has(self.url) ? 1 : 0) + (has(self.urlFrom) ? 1 : 0) <= 1"
                                message: set at most one of url, urlFrom
                            properties:
                              url:
                                description: "The Redis to use. Default: the query's checkpoint Redis."
                                type: string
                                minLength: 1
                                maxLength: 4096
                              urlFrom:
                                description: The url, from a Secret.
                                type: object
                                required:
                                  - secretKeyRef
                                properties:
                                  secretKeyRef:
                                    description: A key of a Secret in the query's namespace.
                                    type: object
                                    required:
                                      - name
                                      - key
                                    properties:
                                      name:
                                        description: The Secret's name.
                                        type: string
                                        maxLength: 253
                                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                      key:
                                        description: The key within it.
                                        type: string
                                        maxLength: 253
                                        pattern: ^\.?[-\w][-.\w]*$
                              stream:
                                description: The Redis stream to listen to.
                                type: string
                                minLength: 1
                                maxLength: 4096
                          postgres:
                            description: Stops once a query in Postgres returns true.
                            type: object
                            required:
                              - sql
                            x-kubernetes-validations:
                              - rule: "(has(self.url) ? 1 : 0) + (has(self.urlFrom) ? 1 : 0) == 1"
                                message: set exactly one of url, urlFrom
                            properties:
                              url:
                                description: The database, as postgres://USER:PASSWORD@HOST:PORT/NAME.
                                type: string
                                minLength: 1
                                maxLength: 4096
                              urlFrom:
                                description: The url, from a Secret.
                                type: object
                                required:
                                  - secretKeyRef
                                properties:
                                  secretKeyRef:
                                    description: A key of a Secret in the query's namespace.
                                    type: object
                                    required:
                                      - name
                                      - key
                                    properties:
                                      name:
                                        description: The Secret's name.
                                        type: string
                                        maxLength: 253
                                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                      key:
                                        description: The key within it.
                                        type: string
                                        maxLength: 253
                                        pattern: ^\.?[-\w][-.\w]*$
                              sql:
                                description: A SELECT of one boolean.
                                type: string
                                minLength: 1
                                maxLength: 262144
                          idleFor:
                            description: Stops once no source has had input for this long.
                            type: string
                            maxLength: 64
                            pattern: ^ *(?:([0-9]{1,9}(?:\.[0-9]{1,6})?)
                              *(?:(milliseconds?|ms)|(seconds?|secs?|s)|(minutes?|mins?|m)|(hours?|h)|(days?|d)|(weeks?|w))
                              *)+$
                          at:
                            description: Stops at this time, such as 2026-01-31T09:00:00Z.
                            type: string
                            minLength: 1
                            maxLength: 4096
                restoreFrom:
                  description: Starts from a snapshot, or rewinds to it, once.
                  type: object
                  required:
                    - snapshot
                  properties:
                    snapshot:
                      description: A QuerySnapshot, or one of the query's automatic snapshots.
                      type: string
                      maxLength: 128
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    id:
                      description: A value that was never used restores the same snapshot again.
                      type: string
                      minLength: 1
                      maxLength: 4096
                checkpoint:
                  description: Where and how offsets and state are kept.
                  type: object
                  properties:
                    store:
                      description: "A Redis named in the Helm values. Default: the chart's own."
                      type: string
                      minLength: 1
                      maxLength: 4096
                    name:
                      description: "What the checkpoint is found by. Default: NAMESPACE/NAME."
                      type: string
                      minLength: 1
                      maxLength: 4096
                    leaseTtl:
                      description: "How long a silent driver keeps its place. Default: 10s."
                      type: string
                      maxLength: 64
                      pattern: ^ *(?:([0-9]{1,9}(?:\.[0-9]{1,6})?)
                        *(?:(milliseconds?|ms)|(seconds?|secs?|s)|(minutes?|mins?|m)|(hours?|h)|(days?|d)|(weeks?|w))
                        *)+$
                    durability:
                      description: "What a commit waits for. Default: fsync."
                      type: string
                      enum:
                        - memory
                        - fsync
                        - replica
                    snapshots:
                      description: Takes snapshots on a schedule.
                      type: object
                      required:
                        - every
                      properties:
                        every:
                          description: How often, if there has been a batch since the last.
                          type: string
                          maxLength: 64
                          pattern: ^ *(?:([0-9]{1,9}(?:\.[0-9]{1,6})?)
                            *(?:(milliseconds?|ms)|(seconds?|secs?|s)|(minutes?|mins?|m)|(hours?|h)|(days?|d)|(weeks?|w))
                            *)+$
                        keep:
                          description: "How many are kept. Default: 3."
                          type: integer
                          minimum: 1
                          maximum: 100
                    onDelete:
                      description: "What deleting the query does to its checkpoint. Default: retain."
                      type: string
                      enum:
                        - retain
                        - delete
                executors:
                  description: "How many pods. Default: 1."
                  type: integer
                  minimum: 1
                  maximum: 120
                autoscaling:
                  description: Sets the number of pods from the load.
                  type: object
                  required:
                    - maxExecutors
                  x-kubernetes-validations:
                    - rule: "!has(self.minExecutors) || self.minExecutors <= self.maxExecutors"
                      message: minExecutors must not be above maxExecutors
                  properties:
                    minExecutors:
                      description: "The fewest executors. With 0, a query sleeps once it has had no
                        input for scaleDownDelay. Default: 1."
                      type: integer
                      minimum: 0
                      maximum: 120
                    maxExecutors:
                      description: The most executors.
                      type: integer
                      minimum: 1
                      maximum: 120
                    targetUtilization:
                      description: "How much of its interval a batch should take, from 0.1 to 1.
                        Default: 0.7."
                      type: number
                      minimum: 0.1
                      maximum: 1
                    scaleDownDelay:
                      description: "How long fewer executors must have been enough before any is
                        removed. Default: 5m."
                      type: string
                      maxLength: 64
                      pattern: ^ *(?:([0-9]{1,9}(?:\.[0-9]{1,6})?)
                        *(?:(milliseconds?|ms)|(seconds?|secs?|s)|(minutes?|mins?|m)|(hours?|h)|(days?|d)|(weeks?|w))
                        *)+$
                    wakeInterval:
                      description: "How often a sleeping query starts a pod to look for input.
                        Default: 2m."
                      type: string
                      maxLength: 64
                      pattern: ^ *(?:([0-9]{1,9}(?:\.[0-9]{1,6})?)
                        *(?:(milliseconds?|ms)|(seconds?|secs?|s)|(minutes?|mins?|m)|(hours?|h)|(days?|d)|(weeks?|w))
                        *)+$
                resources:
                  description: Each executor's CPU and memory.
                  type: object
                  properties:
                    requests:
                      description: What each executor asks for.
                      type: object
                      additionalProperties:
                        x-kubernetes-preserve-unknown-fields: true
                    limits:
                      description: Each executor's limits, which set its threads, memory and room to
                        spill.
                      type: object
                      additionalProperties:
                        x-kubernetes-preserve-unknown-fields: true
                podTemplate:
                  description: The pods' volumes, environment and scheduling.
                  type: object
                  properties:
                    metadata:
                      description: The pods' labels and annotations.
                      type: object
                      properties:
                        labels:
                          description: Further labels.
                          type: object
                          maxProperties: 64
                          x-kubernetes-validations:
                            - rule: self.all(key,
                                !key.matches('^weir[.]dev/|security[.](alpha|beta)[.]kubernetes[.]io/'))
                              message: keys of weir.dev and of security.*.kubernetes.io cannot be set
                          additionalProperties:
                            type: string
                            maxLength: 16384
                        annotations:
                          description: Further annotations.
                          type: object
                          maxProperties: 64
                          x-kubernetes-validations:
                            - rule: self.all(key,
                                !key.matches('^weir[.]dev/|security[.](alpha|beta)[.]kubernetes[.]io/'))
                              message: keys of weir.dev and of security.*.kubernetes.io cannot be set
                          additionalProperties:
                            type: string
                            maxLength: 16384
                    spec:
                      description: Volumes, environment and scheduling, as in a pod.
                      type: object
                      properties:
                        containers:
                          description: The executor's container.
                          maxItems: 1
                          type: array
                          items:
                            type: object
                            properties:
                              name:
                                description: The only container is executor.
                                type: string
                                enum:
                                  - executor
                              env:
                                description: Environment variables.
                                maxItems: 128
                                type: array
                                items:
                                  type: object
                                  required:
                                    - name
                                  x-kubernetes-validations:
                                    - rule: "(has(self.value) ? 1 : 0) + (has(self.valueFrom) ? 1 : 0) <= 1"
                                      message: set at most one of value, valueFrom
                                    - rule: "!self.name.startsWith('WEIR_')"
                                      message: names that start with WEIR_ are Weir's own
                                  properties:
                                    name:
                                      description: The variable's name.
                                      type: string
                                      minLength: 1
                                      maxLength: 253
                                    value:
                                      description: Its value.
                                      type: string
                                      maxLength: 32768
                                    valueFrom:
                                      description: Where its value comes from.
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                              envFrom:
                                description: Sets of environment variables.
                                maxItems: 32
                                type: array
                                items:
                                  type: object
                                  x-kubernetes-validations:
                                    - rule: "(has(self.configMapRef) ? 1 : 0) + (has(self.secretRef) ? 1 : 0) == 1"
                                      message: set exactly one of configMapRef, secretRef
                                  properties:
                                    configMapRef:
                                      description: A ConfigMap, with a variable for each key.
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    secretRef:
                                      description: A Secret, with a variable for each key.
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    prefix:
                                      description: What comes before each name.
                                      type: string
                                      maxLength: 253
                              volumeMounts:
                                description: Where volumes appear.
                                maxItems: 64
                                type: array
                                items:
                                  type: object
                                  required:
                                    - name
                                    - mountPath
                                  properties:
                                    name:
                                      description: The volume to mount.
                                      type: string
                                      minLength: 1
                                      maxLength: 253
                                    mountPath:
                                      description: Where it appears.
                                      type: string
                                      minLength: 1
                                      maxLength: 4096
                                    subPath:
                                      description: The part of the volume to mount.
                                      type: string
                                      minLength: 1
                                      maxLength: 4096
                                    readOnly:
                                      description: Whether writing is refused.
                                      type: boolean
                        volumes:
                          description: Volumes for file sources and sinks.
                          maxItems: 64
                          type: array
                          items:
                            type: object
                            required:
                              - name
                            x-kubernetes-validations:
                              - rule: "(has(self.persistentVolumeClaim) ? 1 : 0) + (has(self.configMap) ? 1 : 0)
                                  + (has(self.secret) ? 1 : 0) +
                                  (has(self.emptyDir) ? 1 : 0) +
                                  (has(self.projected) ? 1 : 0) == 1"
                                message: set exactly one of persistentVolumeClaim, configMap, secret, emptyDir,
                                  projected
                              - rule: "!self.name.startsWith('weir-')"
                                message: names that start with weir- are Weir's own
                            properties:
                              name:
                                description: What volumeMounts call it.
                                type: string
                                minLength: 1
                                maxLength: 253
                              persistentVolumeClaim:
                                description: A claim that all executors can mount.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              configMap:
                                description: A ConfigMap, as files.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              secret:
                                description: A Secret of the query's namespace, as files.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              emptyDir:
                                description: A folder that lasts as long as one pod.
                                type: object
                                properties:
                                  sizeLimit:
                                    description: How much it may hold.
                                    x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-preserve-unknown-fields: true
                              projected:
                                description: Tokens, Secrets and ConfigMaps in one folder.
                                type: object
                                required:
                                  - sources
                                properties:
                                  sources:
                                    description: Where its files come from.
                                    maxItems: 32
                                    type: array
                                    items:
                                      type: object
                                      x-kubernetes-validations:
                                        - rule: "(has(self.serviceAccountToken) ? 1 : 0) + (has(self.configMap) ? 1 : 0) +
                                            (has(self.secret) ? 1 : 0) +
                                            (has(self.downwardAPI) ? 1 : 0) ==
                                            1"
                                          message: set exactly one of serviceAccountToken, configMap, secret, downwardAPI
                                      properties:
                                        serviceAccountToken:
                                          description: A token of the pods' ServiceAccount.
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        configMap:
                                          description: A ConfigMap, as files.
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        secret:
                                          description: A Secret of the query's namespace, as files.
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        downwardAPI:
                                          description: The pod's own fields, as files.
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                  defaultMode:
                                    description: The files' permissions.
                                    type: integer
                                    minimum: 0
                                    maximum: 511
                        serviceAccountName:
                          description: The account to run as. It needs the label
                            weir.dev/allow-queries=true.
                          type: string
                          minLength: 1
                          maxLength: 253
                        securityContext:
                          description: Who the executor runs as.
                          type: object
                          properties:
                            runAsUser:
                              description: "The user to run as, never root. Default: 1000."
                              type: integer
                              minimum: 1
                              maximum: 2147483647
                            runAsGroup:
                              description: "The group to run as. Default: 1000."
                              type: integer
                              minimum: 1
                              maximum: 2147483647
                            fsGroup:
                              description: "The group that owns volumes. Default: 1000."
                              type: integer
                              minimum: 1
                              maximum: 2147483647
                            supplementalGroups:
                              description: Further groups.
                              maxItems: 64
                              type: array
                              items:
                                type: integer
                                minimum: 1
                                maximum: 2147483647
                        imagePullSecrets:
                          description: Secrets for the image's registry.
                          maxItems: 16
                          type: array
                          items:
                            type: object
                            required:
                              - name
                            properties:
                              name:
                                description: The Secret's name.
                                type: string
                                minLength: 1
                                maxLength: 253
                        nodeSelector:
                          description: Labels that a node needs.
                          type: object
                          additionalProperties:
                            type: string
                        affinity:
                          description: Affinity to nodes and pods.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        tolerations:
                          description: Taints to tolerate.
                          maxItems: 64
                          type: array
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        topologySpreadConstraints:
                          description: How pods spread.
                          maxItems: 16
                          type: array
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        priorityClassName:
                          description: The pods' priority class.
                          type: string
                          minLength: 1
                          maxLength: 253
                          x-kubernetes-validations:
                            - rule: "!self.startsWith('system-')"
                              message: the system- priority classes are the cluster's own
                image:
                  description: "The engine's image. Default: the operator's, at creation."
                  type: string
                  minLength: 1
                  maxLength: 4096
            status:
              description: What the operator last saw.
              type: object
              properties:
                observedGeneration:
                  description: The generation that this status is about.
                  type: integer
                observedResume:
                  description: The weir.dev/resume that it is about.
                  type: string
                phase:
                  description: Where the query is in its life.
                  type: string
                  enum:
                    - Pending
                    - Running
                    - Sleeping
                    - Upgrading
                    - Stopping
                    - Stopped
                    - Completed
                    - Failed
                conditions:
                  description: Ready, Reconciling and Stalled as kstatus reads them, and
                    KeepingUp.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
                  items:
                    type: object
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - observedGeneration
                      - lastTransitionTime
                    properties:
                      type:
                        description: Ready, Reconciling, Stalled or KeepingUp.
                        type: string
                      status:
                        description: Whether the condition holds.
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                      reason:
                        description: The cause, in one word.
                        type: string
                      message:
                        description: The cause, and the way out.
                        type: string
                      observedGeneration:
                        description: The generation that this is about.
                        type: integer
                      lastTransitionTime:
                        description: When status last changed.
                        type: string
                        format: date-time
                checkpoint:
                  description: The checkpoint that the query is bound to.
                  type: object
                  required:
                    - store
                    - name
                    - id
                  properties:
                    store:
                      description: The store that holds it.
                      type: string
                    name:
                      description: What it is found by.
                      type: string
                    id:
                      description: What tells it from any other checkpoint of that name.
                      type: string
                storedPlan:
                  description: What the checkpoint holds, for checking an edit.
                  type: object
                  required:
                    - hash
                    - migrations
                  properties:
                    hash:
                      description: A digest of the plan.
                      type: string
                    migrations:
                      description: The migrations that were ever applied.
                      type: array
                      items:
                        type: object
                        required:
                          - id
                          - digest
                        properties:
                          id:
                            description: The entry's id.
                            type: string
                          digest:
                            description: A digest of what it said.
                            type: string
                executors:
                  description: How many executors take part in batches.
                  type: integer
                selector:
                  description: The label selector of the query's pods.
                  type: string
                image:
                  description: The engine's image.
                  type: string
                podSettings:
                  description: A digest of the settings that chose the image.
                  type: string
                schedule:
                  description: The last and the next run of trigger.schedule.
                  type: object
                  properties:
                    nextRun:
                      description: When the next run is due. Unset while the query is stopped.
                      type: string
                      format: date-time
                    lastRun:
                      description: The run that is under way, or else the last one.
                      type: object
                      required:
                        - startedAt
                      properties:
                        startedAt:
                          description: When it began.
                          type: string
                          format: date-time
                        finishedAt:
                          description: When its last output was delivered. Unset until then.
                          type: string
                          format: date-time
                sleepingSince:
                  description: Since when the query has needed no pods.
                  type: string
                  format: date-time
                stoppingSince:
                  description: When the stop under way was asked for.
                  type: string
                  format: date-time
                stopReason:
                  description: Why the query stopped.
                  type: string
                lastUpgrade:
                  description: The last change to state, or restore.
                  type: object
                  required:
                    - time
                    - snapshot
                  properties:
                    time:
                      description: When it was committed.
                      type: string
                      format: date-time
                    snapshot:
                      description: The snapshot from just before it, for restoreFrom.
                      type: string
                rebuild:
                  description: The rebuild that is under way.
                  type: object
                  required:
                    - of
                    - startedAt
                    - rowsRead
                    - rowsLeft
                    - percent
                    - progress
                  properties:
                    of:
                      description: The steps and sources that are rebuilt.
                      type: array
                      items:
                        type: string
                    startedAt:
                      description: When it began.
                      type: string
                      format: date-time
                    rowsRead:
                      description: How many rows it has replayed.
                      type: number
                    rowsLeft:
                      description: About how many rows it has yet to replay.
                      type: number
                    percent:
                      description: How much of it is done, from 0 to 100.
                      type: integer
                    secondsLeft:
                      description: About how long it will take from now.
                      type: number
                    progress:
                      description: percent and secondsLeft, for kubectl get.
                      type: string
                restores:
                  description: The restores that were done.
                  type: object
                  required:
                    - count
                  properties:
                    count:
                      description: How many the checkpoint has had.
                      type: integer
                    snapshot:
                      description: The snapshot of the last one.
                      type: string
                    id:
                      description: The id of the last one.
                      type: string
                lastEviction:
                  description: The last pod that was evicted.
                  type: object
                  required:
                    - pod
                    - time
                    - message
                  properties:
                    pod:
                      description: The pod's name.
                      type: string
                    time:
                      description: When it was evicted.
                      type: string
                      format: date-time
                    message:
                      description: Why, in the words of Kubernetes.
                      type: string
                watermark:
                  description: The least of the query's watermarks.
                  type: object
                  required:
                    - heldBy
                  properties:
                    time:
                      description: The event time up to which input counts as complete.
                      type: string
                    heldBy:
                      description: The source or step that holds it back.
                      type: string
                    flushed:
                      description: Whether stop.flush has ended event time.
                      type: boolean
                lastBatch:
                  description: The last committed batch.
                  type: object
                  required:
                    - id
                    - inputRows
                    - processingMs
                    - intervalMs
                    - utilization
                  properties:
                    id:
                      description: The batch's number.
                      type: integer
                    inputRows:
                      description: How many rows it read.
                      type: integer
                    processingMs:
                      description: How long it took, from planning to commit.
                      type: number
                    intervalMs:
                      description: How long it could take and still keep up.
                      type: number
                    utilization:
                      description: processingMs over intervalMs.
                      type: number
                backlogRows:
                  description: About how many rows wait to be read.
                  type: number
                droppedRows:
                  description: The rows that were left out so far, by cause.
                  type: object
                  required:
                    - late
                    - bad
                    - failed
                    - refused
                  properties:
                    late:
                      description: Rows that came after the watermark.
                      type: integer
                    bad:
                      description: Records that did not fit their source's schema.
                      type: integer
                    failed:
                      description: Rows on which a step failed.
                      type: integer
                    refused:
                      description: Rows that a sink would not take.
                      type: integer
                load:
                  description: How hard the query is working.
                  type: object
                  required:
                    - executors
                    - arrivalRowsPerSecond
                    - capacityRowsPerSecond
                    - demandExecutors
                    - backlogSeconds
                    - batchSeconds
                    - overheadSeconds
                    - sinkWaitSeconds
                    - intervalSeconds
                    - skew
                  properties:
                    executors:
                      description: How many executors these figures were measured with.
                      type: number
                      minimum: 0
                    arrivalRowsPerSecond:
                      description: How fast input arrives, whether or not it is read.
                      type: number
                      minimum: 0
                    capacityRowsPerSecond:
                      description: How fast rows get through while batches run or wait for a sink.
                      type: number
                      minimum: 0
                    demandExecutors:
                      description: How many executors the arriving rows would keep busy all the time.
                      type: number
                      minimum: 0
                    backlogSeconds:
                      description: How long one executor would take over the unread rows.
                      type: number
                      minimum: 0
                    batchSeconds:
                      description: How long a batch takes.
                      type: number
                      minimum: 0
                    overheadSeconds:
                      description: The part of a batch that more executors do not shorten.
                      type: number
                      minimum: 0
                    sinkWaitSeconds:
                      description: How long a batch that is due waits for sinks to take earlier
                        output.
                      type: number
                      minimum: 0
                    intervalSeconds:
                      description: The shortest interval that the trigger asks for, or 0 for none.
                      type: number
                      minimum: 0
                    skew:
                      description: The busiest executor's work over the average executor's.
                      type: number
                      minimum: 0
                autoscaling:
                  description: The autoscaler's last decision, and why.
                  type: object
                  required:
                    - executors
                    - reason
                    - message
                  properties:
                    executors:
                      description: How many executors the autoscaler wants.
                      type: integer
                    reason:
                      description: Why, in one word.
                      type: string
                    message:
                      description: Why, with the figures.
                      type: string
                    lastRescale:
                      description: The last change of size.
                      type: object
                      required:
                        - time
                        - from
                        - to
                        - message
                      properties:
                        time:
                          description: When it was decided.
                          type: string
                          format: date-time
                        from:
                          description: How many executors there were.
                          type: integer
                        to:
                          description: How many there were to be.
                          type: integer
                        message:
                          description: The figures behind it.
                          type: string
                    lowSpell:
                      description: The time for which fewer executors would have done.
                      type: object
                      required:
                        - since
                        - seenAt
                        - executors
                      properties:
                        since:
                          description: When it began.
                          type: string
                          format: date-time
                        seenAt:
                          description: When it was last known to be unbroken.
                          type: string
                          format: date-time
                        executors:
                          description: The highest need within it.
                          type: integer
                    trial:
                      description: What the last increases are judged against.
                      type: object
                      required:
                        - generation
                        - executors
                        - rowsPerSecond
                        - increases
                      properties:
                        generation:
                          description: The generation that it was made with.
                          type: integer
                        executors:
                          description: How many executors there were before.
                          type: integer
                        rowsPerSecond:
                          description: How fast rows got through before.
                          type: number
                        increases:
                          description: How many increases have been made since.
                          type: integer
                    secondsPerRow:
                      description: A row's cost, as of the last increase.
                      type: number
                updatedAt:
                  description: When this status was written.
                  type: string
                  format: date-time
              default:
                observedGeneration: -1
