# Written by `npm run crds` from the schemas in crds/. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: querysnapshots.weir.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: weir.dev
  scope: Namespaced
  names:
    kind: QuerySnapshot
    listKind: QuerySnapshotList
    singular: querysnapshot
    plural: querysnapshots
    shortNames:
      - qs
    categories:
      - weir
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Query
          type: string
          jsonPath: .spec.query
        - name: Phase
          type: string
          jsonPath: .status.phase
        - name: Batches
          type: integer
          jsonPath: .status.batches
        - name: Bytes
          type: integer
          jsonPath: .status.bytes
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].message
          priority: 1
      schema:
        openAPIV3Schema:
          description: A query's offsets and state at one moment, kept until this is
            deleted.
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
                  maxLength: 128
                  pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
            spec:
              description: What to take a snapshot of.
              type: object
              required:
                - query
              properties:
                query:
                  description: The StreamingQuery, in the same namespace.
                  type: string
                  minLength: 1
                  maxLength: 4096
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: cannot change
            status:
              description: What the operator last saw.
              type: object
              properties:
                observedGeneration:
                  description: The generation that this status is about.
                  type: integer
                phase:
                  description: Whether it can be restored yet, or never.
                  type: string
                  enum:
                    - Pending
                    - Ready
                    - Failed
                conditions:
                  description: Ready, Reconciling and Stalled, for kstatus.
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
                  description: The checkpoint that keeps it.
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
                takenAt:
                  description: When it was taken.
                  type: string
                  format: date-time
                batches:
                  description: How many batches it covers.
                  type: integer
                bytes:
                  description: Its size, some of which it may share with the query.
                  type: integer
              default:
                observedGeneration: -1
