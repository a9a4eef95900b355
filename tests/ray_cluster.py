"""Two Ray nodes of one CPU each on loopback. It prints their address, and ends with its input."""

import os
import sys
from pathlib import Path

from ray.cluster_utils import Cluster

# With statistics off, Ray still reports that they are off, unless it has nowhere to.
os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_USAGE_STATS_REPORT_URL="")
cluster = Cluster()
for name in ("first", "second"):
    folder = Path(sys.argv[1], name)
    (folder / "ray").mkdir(parents=True)
    # Without this file, Ray asks cloud metadata hosts where it runs, even with statistics off.
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(HOME=str(folder), TMPDIR=str(folder))
    os.chdir(folder)
    cluster.add_node(
        num_cpus=1, node_ip_address="127.0.0.1", include_dashboard=False, temp_dir=sys.argv[1]
    )
print(cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
