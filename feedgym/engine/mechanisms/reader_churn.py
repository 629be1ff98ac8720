from feedgym.engine.lowlevel.concentration import safe_divide
from feedgym.engine.lowlevel.jit import inlined
from feedgym.engine.lowlevel.rng import Stream, draw_uniform
from feedgym.engine.stages.activate import get_session_key
from feedgym.engine.state.hooks import Phase
from feedgym.engine.state.mechanism import Mechanism
from feedgym.engine.state.registry import metric
from feedgym.engine.state.simulation_state import SimulationState, declare_table
from feedgym.engine.state.tables import get_round_sessions
from feedgym.utils.fields import probability_field, setting_field


class ReaderChurn(Mechanism):
    """Each feed updates its reader's satisfaction, which sets the probability of returning."""

    reader_churn: bool = setting_field(False, "Whether dissatisfied readers return less often")
    good_feed: float = setting_field(
        0.6, "Feed relevance that gives full satisfaction", "reader_churn", gt=0, le=1
    )
    satisfaction_rate: float = probability_field(
        0.2, "Weight of the latest feed in satisfaction", "reader_churn"
    )
    min_presence: float = probability_field(0.2, "Minimum return probability", "reader_churn")


declare_table("satisfaction", "f8", "users", start=1.0)  # hidden
declare_table("total_satisfaction", "f8", 1, start=lambda sizes: sizes.users)  # of present users


@inlined
def _compute_presence(state: SimulationState, satisfaction: float) -> float:
    return 1.0 - (1.0 - state.settings.min_presence) * (1.0 - satisfaction)


@ReaderChurn.hook(Phase.INTENT, when="reader_churn")
def draw_absences(state: SimulationState) -> None:
    for index in get_round_sessions(state):
        session = state.sessions[index]
        draw = draw_uniform(get_session_key(state, session.user), Stream.PRESENCE, 0)
        session.is_absent |= draw >= _compute_presence(state, state.satisfaction[session.user])


@ReaderChurn.hook(Phase.RECORD, when="reader_churn")
def update_satisfaction(state: SimulationState) -> None:
    for row in range(state.totals.readers):
        reader = state.readers[row]
        if not reader.skipped:
            target = min(1.0, reader.relevance / state.settings.good_feed)
            change = state.settings.satisfaction_rate * (target - state.satisfaction[reader.user])
            state.satisfaction[reader.user] += change
            state.total_satisfaction[0] += change


@metric()
def active_readers(state: SimulationState) -> float:
    """The mean over users of the probability that they return for a reading session."""
    present, members = state.totals.present, state.totals.members
    probability = _compute_presence(state, safe_divide(state.total_satisfaction[0], present))
    return probability * safe_divide(present, members)
