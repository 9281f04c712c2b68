from benchmarks.project.tables import READINGS
from job.pipeline import Pipeline

PIPELINE = Pipeline(table=READINGS)
