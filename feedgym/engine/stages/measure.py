"""Evaluate the metrics of a state."""

from feedgym.engine.lowlevel.handles import get_state
from feedgym.engine.lowlevel.jit import kernel
from feedgym.engine.state.hooks import Phase, call_metric, get_hook_range, run_hooks
from feedgym.engine.state.simulation_state import SimulationState


def measure_metrics(state: SimulationState, names: tuple[str, ...]) -> dict[str, float]:
    state.sorted_exposure[:] = state.exposure
    state.sorted_exposure.sort()  # NumPy's sort is several times faster than Numba's
    _run_metric_hooks(state.address)
    return dict(zip(names, state.metric_values.tolist(), strict=True))


@kernel
def _run_metric_hooks(address: int) -> None:
    state = get_state(address)
    run_hooks(state, Phase.MEASURE)
    for index, hook_index in enumerate(get_hook_range(state, Phase.METRICS)):
        state.metric_values[index] = call_metric(state.hook_addresses[hook_index], (state,))
