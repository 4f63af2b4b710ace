"""spark-submit jobs/personal.py CONFIG.yaml [--as-of DATE] [--set key=value]..."""

from coldrec_spark.cli import submitted

if __name__ == "__main__":
    submitted("personal")
