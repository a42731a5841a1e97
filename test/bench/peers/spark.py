"""The reference query on Spark. Prints a line of JSON after each input folder that it is given."""

import json
import sys
import time

from pyspark.sql import SparkSession, functions as F

spark = (
    SparkSession.builder.master("local[*]")
    .config("spark.driver.host", "127.0.0.1")
    .config("spark.driver.bindAddress", "127.0.0.1")
    .config("spark.driver.memory", "4g")
    .config("spark.ui.enabled", "false")
    .config("spark.sql.session.timeZone", "UTC")
    .config("spark.sql.shuffle.partitions", "2")
    .getOrCreate()
)

for folder in sys.argv[1:]:
    began = time.time()
    query = (
        spark.readStream.schema("auction LONG, bidder LONG, price LONG, channel STRING, ts TIMESTAMP")
        .option("maxFilesPerTrigger", 1)
        .json(f"{folder}/in")
        .withWatermark("ts", "1 second")
        .groupBy(F.window("ts", "10 seconds"), "auction")
        .agg(F.count("*").alias("bids"), F.max("price").alias("top"))
        .select(F.col("window.start").alias("window_start"), "auction", "bids", "top")
        .writeStream.option("checkpointLocation", f"{folder}/checkpoint")
        .trigger(availableNow=True)
        .start(f"{folder}/out", format="json")
    )
    query.awaitTermination()
    batches = [each["durationMs"]["triggerExecution"] for each in query.recentProgress if each["numInputRows"]]
    print(json.dumps({"seconds": time.time() - began, "batchesMs": batches}), flush=True)
