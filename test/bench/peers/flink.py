"""The reference query on Flink. Prints a line of JSON after each input folder that it is given."""

import json
import os
import sys
import time

from pyflink.common import Configuration
from pyflink.table import EnvironmentSettings, TableEnvironment

for folder in sys.argv[1:]:
    began = time.time()
    settings = Configuration()
    for key, value in {
        "parallelism.default": str(os.cpu_count()),
        "state.backend.type": "hashmap",
        "pipeline.object-reuse": "true",
        "execution.checkpointing.interval": "5 s",
        "execution.checkpointing.dir": f"file://{folder}/checkpoint",
        "table.local-time-zone": "UTC",
        "rest.address": "127.0.0.1",
        "rest.bind-address": "127.0.0.1",
        "jobmanager.bind-host": "127.0.0.1",
        "taskmanager.bind-host": "127.0.0.1",
    }.items():
        settings.set_string(key, value)
    flink = TableEnvironment.create(EnvironmentSettings.new_instance().with_configuration(settings).build())
    # Flink reads files in no fixed order, so the watermark has to trail all of the data.
    flink.execute_sql(f"""
        CREATE TABLE bids (auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, ts TIMESTAMP_LTZ(3),
          WATERMARK FOR ts AS ts - INTERVAL '1' DAY)
        WITH ('connector' = 'filesystem', 'path' = '{folder}/in', 'format' = 'json',
          'json.timestamp-format.standard' = 'ISO-8601')""")
    flink.execute_sql(f"""
        CREATE TABLE results (window_start TIMESTAMP(3), auction BIGINT, bids BIGINT, top BIGINT)
        WITH ('connector' = 'filesystem', 'path' = '{folder}/out', 'format' = 'json')""")
    flink.execute_sql("""
        INSERT INTO results SELECT window_start, auction, count(*), max(price)
        FROM TABLE(TUMBLE(TABLE bids, DESCRIPTOR(ts), INTERVAL '10' SECOND))
        GROUP BY window_start, window_end, auction""").wait()
    print(json.dumps({"seconds": time.time() - began}), flush=True)
