"""Labels a Parquet table on Spark. Its column `text` is read, and the other columns are kept.

    spark-submit scripts/predict_spark.py MODEL TEXTS.parquet OUT.parquet

MODEL is a student, an ONNX export or a run's `model/`, at a path that every executor can read.
"""

import sys

from pyspark.sql import SparkSession

import jaxst

folder, source, out = sys.argv[1:]


def label(frames):
    model = jaxst.load(folder)  # Once for each partition.
    for frame in frames:
        details = model.predict_details(frame[["text"]])
        yield frame.assign(prediction=details["label"], confidence=details["confidence"])


texts = SparkSession.builder.getOrCreate().read.parquet(source)
schema = texts.limit(0).selectExpr("*", "string(null) prediction", "double(null) confidence").schema
texts.mapInPandas(label, schema).write.parquet(out)
