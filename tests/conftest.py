import os

from hypothesis import HealthCheck, settings

os.environ["MPLBACKEND"] = "Agg"
# Test workers share the cores, so extra threads on small arrays only add contention.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
