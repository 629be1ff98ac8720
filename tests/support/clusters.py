"""A local Dask cluster on the loopback interface."""

import pytest


def create_dask_cluster(processes=False):
    return pytest.importorskip("distributed").LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        processes=processes,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its health check, on a free port
    )
