"""The models that the rules min and 1se choose from one tuning, side by side."""

from typing import Any

import numpy as np

from jaxlasso.selection import display

_MOST_FEATURES = 20


class BothRules:
    def __init__(self, tuning: Any) -> None:
        self.tunings = {rule: tuning if rule == tuning.rule else tuning.under(rule) for rule in ("min", "1se")}

    def to_dict(self) -> dict[str, Any]:
        return {
            rule: display.plain(
                {"best_params": t.best_params, "mean_loss": t.mean_loss[t.best_index], "model": t.model}
            )
            for rule, t in self.tunings.items()
        }

    def __str__(self) -> str:
        least, simplest = self.tunings.values()
        if least.best_index == simplest.best_index:
            return "The rules min and 1se choose the same model."
        effects = {rule: display.effects(tuning.model) for rule, tuning in self.tunings.items()}
        sizes = {rule: found.get("coef") or found.get("importance", {}) for rule, found in effects.items()}
        used = {rule: [name for name, size in found.items() if np.count_nonzero(size)] for rule, found in sizes.items()}
        # Several classes have a coefficient each, which is too much for one cell.
        names = [name for name in dict.fromkeys(used["1se"] + used["min"]) if np.ndim(sizes["min"][name]) == 0]
        shown = names[:_MOST_FEATURES]
        first = ["(intercept)"] if np.ndim(effects["min"].get("intercept", [])) == 0 else []
        columns = {"rule": [*least.best_params, f"tuning loss ({least.scoring})", "features used", *first, *shown]}
        for rule, tuning in self.tunings.items():
            head = [*tuning.best_params.values(), tuning.mean_loss[tuning.best_index], len(used[rule])]
            columns[rule] = head + [effects[rule]["intercept"] for _ in first] + [sizes[rule][name] for name in shown]
        more = f"\n... and {len(names) - len(shown)} more" * (len(names) > len(shown))
        meaning = display.log_odds(least.model) and f"\nThe coefficients are {display.log_odds(least.model)}."
        return (
            "The least loss (min), and the simplest model within one standard error of it (1se)\n"
            f"{display.table(columns)}{more}{meaning}"
        )


def both_rules(tuning: Any) -> dict[str, BothRules]:
    """The extra part of the output, where the tuning has a standard error."""
    has_error = tuning is not None and np.isfinite(tuning.standard_error[tuning.best_index])
    return {"rules": BothRules(tuning)} if has_error else {}
