"""Where the contract allows two outcomes, a model forks, and what the server does decides which forks live on."""

from __future__ import annotations

import copy
from typing import Callable, Iterator


class Model:
    """Attributes are replaced or are containers of immutable values, so a shallow copy of each is a fork."""

    def fork(self, answers: list[bool]) -> Model:
        twin = copy.copy(self)
        vars(twin).update((name, copy.copy(value)) for name, value in vars(self).items()
                          if isinstance(value, (dict, list, set)))
        twin.answers, twin.asked = answers, {}
        return twin

    def either(self, *question: object) -> bool:
        """A point that the contract leaves open. Within a step, one question has one answer."""
        if question not in self.asked:
            if len(self.asked) == len(self.answers):
                self.answers.append(False)
            self.asked[question] = self.answers[len(self.asked)]
        return self.asked[question]

    def state(self) -> dict:
        return {name: value for name, value in vars(self).items() if name not in ("answers", "asked")}


def outcomes(model: Model, step: Callable[[Model], object]) -> Iterator[Model]:
    """The model after the step, for each way of answering its questions."""
    answers: list[bool] = []
    while True:
        twin = model.fork(answers)
        step(twin)
        yield twin
        if all(answers):
            return
        last_no = max(index for index, answer in enumerate(answers) if not answer)
        answers = answers[:last_no] + [True]


def distinct(models: list[Model]) -> list[Model]:
    states, kept = [], []
    for model in models:
        if (state := model.state()) not in states:
            states.append(state)
            kept.append(model)
    return kept
