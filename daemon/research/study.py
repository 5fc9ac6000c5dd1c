"""Running the studies that strategies carry."""

from collections.abc import Iterable, Mapping, Sequence
from typing import cast

from msgspec.structs import replace

from tidewheel.daemon.config import ConfigSource, load_config
from tidewheel.daemon.core.errors import InputError, StrategyError, TidewheelError
from tidewheel.daemon.core.lab import Study, Text
from tidewheel.daemon.engine.failures import describe_failure
from tidewheel.daemon.feeds.recorded import Moment
from tidewheel.daemon.models.verdict import conclusion
from tidewheel.daemon.report.caveats import dated_note
from tidewheel.daemon.research.lab import StrategyLab, chosen_strategies, open_labs
from tidewheel.daemon.support.blanking import blanked_throughout


def study(config: ConfigSource, strategy: str | None = None, start: Moment = None, end: Moment = None) -> Study:
    """The study of the strategy named, or else those of all that have one, one after another."""
    loaded = load_config(config)
    plans = chosen_strategies(loaded, strategy)
    if not (studied := [plan for plan in plans if plan.create().implements("study")]):
        raise InputError(
            f"{', '.join(plan.name for plan in plans)}: no `study` method is defined. "
            "Add one, or use `tidewheel sweep` and `tidewheel check`, which work on any strategy"
        )
    labs = open_labs(loaded, studied, start, end)
    studies = {lab.strategy.name: _run(lab) for lab in labs}
    whole = _joined(studies) if len(labs) > 1 else studies[studied[0].name]
    data = labs[0].data
    found = replace(whole, blocks=[*whole.blocks, *data_notes(data.notes)], synthetic=data.synthetic)
    return cast(Study, blanked_throughout(found, is_data=True))


def data_notes(notes: Sequence[str]) -> list[Text]:
    return [Text(note, "" if number else "Notes on the data") for number, note in enumerate(notes)]


def trouble_notes(troubles: Sequence[Mapping[str, int]], runs: str) -> list[str]:
    """For each kind of trouble, how many of these runs had it, and the most in any one."""
    kinds = dict.fromkeys(kind for run in troubles for kind in run)
    counts = {kind: [run[kind] for run in troubles if kind in run] for kind in kinds}
    return [
        f"{len(found):,} of the {runs} had {kind} (at most {max(found):,} in one); `replay` says why."
        for kind, found in counts.items()
    ]


def merged_notes(notes: Iterable[Mapping[str, int]]) -> list[str]:
    """The notes of several runs. Each is given once, with the first date from which it held in any."""
    first: dict[str, int] = {}
    for time, message in sorted((time, message) for run in notes for message, time in run.items()):
        first.setdefault(message, time)
    return [dated_note(time, message) for message, time in first.items()]


def _joined(studies: Mapping[str, Study]) -> Study:
    """Several strategies' studies as one, which opens with all their conclusions."""
    blocks = [
        block
        for name, each in studies.items()
        for block in (Text(each.title, name), *filter(None, [each.published]), *each.blocks)
    ]
    conclusions = "\n\n".join(f"{name}: {each.conclusion}" for name, each in studies.items())
    return Study(f"Studies of {', '.join(studies)}", blocks, conclusion=conclusions)


def _as_configured(lab: StrategyLab) -> str:
    try:
        return conclusion({f"As configured, {lab.strategy.name}": lab.run(lab.strategy)})
    except TidewheelError as error:  # a study need not replay the config's own parameters, so its findings stand
        if isinstance(error, StrategyError) and not lab.troubles:  # unless no replay of the strategy has worked
            raise
        return f"As configured, {lab.strategy.name} cannot be replayed: {error}"


def _run(lab: StrategyLab) -> Study:
    plan = lab.strategy
    try:
        found = plan.create().study(lab)
    except TidewheelError:
        raise
    except Exception as error:
        raise StrategyError(f"the study of {plan.name} failed: {describe_failure(error, plan.kind)}") from error
    if not isinstance(found, Study):
        raise StrategyError(f"the study of {plan.name} must return a Study, not {type(found).__name__}")
    remarks = [*trouble_notes(lab.troubles, "study's replays"), *merged_notes(lab.notes)]
    return replace(
        found, blocks=[*found.blocks, *map(Text, remarks)], conclusion=found.conclusion or _as_configured(lab)
    )
