"""What a policy is, and how its answer is checked."""

from collections.abc import Callable
from typing import Any

from airopt.power.allocation import Allocation
from airopt.power.problem import PowerProblem, Problem

Policy = Callable[[PowerProblem], Allocation]
"""Any callable from a problem to its allocation. It may also have:

- ``step(problem, state) -> (allocation, state)``, its memory, which starts from ``state=None``;
- ``budget = "average"``, to have `max_power_w` limit each device's mean power so far;
- ``recorded_values(state) -> dict``, values for the history, and their ``declared_metrics``;
- ``most_repaid``, the most that error feedback may add to one message, in typical updates;
- ``scales_entries = True``, to have the link share each message's power among its entries;
- ``control_variates = True``, to have devices leave out what the others' updates would cancel.
"""


def name_of(policy: Any) -> str:
    """Return what a message calls a policy."""
    name, inner = (
        getattr(policy, "__name__", type(policy).__name__),
        getattr(policy, "policy", None),
    )
    return f"{name}({name_of(inner)})" if callable(inner) else name


def declared(policy: Any, name: str, default: Any = None) -> Any:
    """Return a policy's attribute. A wrapper such as `Naive` has those of its `policy` too."""
    while not hasattr(policy, name) and callable(getattr(policy, "policy", None)):
        policy = policy.policy
    return getattr(policy, name, default)


def has_average_budget(policy: Any) -> bool:
    """Return whether the policy declares that `max_power_w` limits its mean power."""
    budget = declared(policy, "budget")
    return isinstance(budget, str) and budget == "average"


def check_policy(policy: Any) -> None:
    """Refuse what cannot be a policy."""
    if isinstance(policy, type) or not callable(policy):
        raise ValueError(
            f"A policy is a function from a problem to an Allocation, or an object such as "
            f"Pareto(), with its brackets; got {policy!r}."
        )


def call(policy: Any, problem: Problem) -> Allocation:
    """Return the answer of `policy` to a problem of a kind that it takes, without memory."""
    return _checked(policy(problem), policy, problem)


def call_with_state(policy: Any, problem: Problem, state: Any) -> tuple[Allocation, Any]:
    """Like `call`, but pass on the memory of a policy that has one."""
    if not hasattr(policy, "step"):
        return call(policy, problem), state
    answer = policy.step(problem, state)
    if not isinstance(answer, tuple) or len(answer) != 2:
        raise ValueError(f"The step method of {policy!r} must return (allocation, state).")
    return _checked(answer[0], policy, problem), answer[1]


def _checked(allocation: Any, policy: Policy, problem: Problem) -> Allocation:
    if not isinstance(allocation, Allocation):
        raise ValueError(
            f"The policy {policy!r} returned {type(allocation).__name__}, not an Allocation. "
            "End it with: return power.evaluate(problem, power_w)."
        )
    shapes = allocation.power_w.shape, allocation.denoise.shape
    if shapes != problem.answer_shapes:
        raise ValueError(
            f"The policy {policy!r} answered another problem: power_w and denoise have shapes "
            f"{shapes}, where {problem.answer_shapes} would fit."
        )
    return allocation
