"""Print the slates per CPU second of RecSim NG's ecosystem simulation, on one thread under XLA.

It needs its own virtual environment, with Python 3.11:

    pip install "tensorflow-cpu==2.15.*" "tensorflow-probability==0.23.*" gin-config absl-py \\
        dm-tree gym==0.23.1 jax==0.4.23 jaxlib==0.4.23 scipy==1.10.1 matplotlib
    pip install --no-deps recsim-ng==0.1.2 edward2==0.0.2
"""

import time
import timeit

import tensorflow as tf

tf.config.threading.set_intra_op_parallelism_threads(1)
tf.config.threading.set_inter_op_parallelism_threads(1)

from recsim_ng.applications.ecosystem_simulation import simulation_config, user  # noqa: E402
from recsim_ng.core import network  # noqa: E402
from recsim_ng.lib.tensorflow import runtime  # noqa: E402

USER_COUNT, STEP_COUNT = 2000, 100

providers = user.init_random_provider_clusters(64.0, 2, 40, 2)  # as in its demo
variables = simulation_config.create_viable_provider_simulation_network(
    providers, num_users=USER_COUNT
)
simulator = runtime.TFRuntime(network=network.Network(variables=variables))


@tf.function(jit_compile=True)
def run_episode():
    final_state = simulator.execute(num_steps=STEP_COUNT)
    return network.find_unique_field(final_state, field_name="cumulative_reward")[1]


seconds = timeit.repeat(lambda: run_episode().numpy(), timer=time.process_time, number=1, repeat=4)
print(round(USER_COUNT * STEP_COUNT / min(seconds)))  # the first includes compilation
