"""What a corpus asks a model to predict. Each kind of task owns its metrics, loss, calibration and strata."""

from raysearch.tasks.base import Answer, Floats, Line, Outputs, Part, Targets, labelled
from raysearch.tasks.classes import Classes
from raysearch.tasks.scale import Scale
from raysearch.tasks.several import Several, Target
from raysearch.tasks.tags import Tags

Task = Classes | Scale | Tags | Several


def with_tasks(task: Task) -> list[tuple[Part, Classes | Scale]]:
    """Each part, with its own task."""
    return [(part, part.task) for part in task.parts if isinstance(part.task, Classes | Scale)]


def named_parts(task: Task) -> list[tuple[Part, Classes | Scale]]:
    """None for a task of one thing."""
    return [(part, single) for part, single in with_tasks(task) if part.name]


__all__ = [
    "Answer",
    "Classes",
    "Floats",
    "Line",
    "Outputs",
    "Part",
    "Scale",
    "Several",
    "Tags",
    "Target",
    "Targets",
    "Task",
    "labelled",
    "named_parts",
    "with_tasks",
]
