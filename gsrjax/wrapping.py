"""The base of models that change how another is seen or scored."""

from typing import Any

from gsrjax.interface import AbstractModel
from gsrjax.spaces import AbstractSpace


class AbstractWrapper(AbstractModel):
    """It has the responses, the trials and the limits of `model`, unless it says otherwise."""

    model: AbstractModel

    @property
    def space(self) -> AbstractSpace:
        return self.model.space

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.model.batch_shape

    def _unanswered(self, rt: Any) -> Any:
        return self.model._unanswered(rt)

    def _check_density(self) -> None:
        self.model._check_density()
