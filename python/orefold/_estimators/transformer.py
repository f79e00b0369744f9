"""Every estimator that gives rows new columns shares this naming of them."""

from typing import Any

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from orefold._data.id_columns import without_ids


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin):
    """This mixin is for an `Estimator` whose `transform` keeps float32."""

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Name the columns of `transform`. `input_features` may include the ids that the fit left out."""
        if input_features is not None and (expected := self._expected()).includes_ids(len(input_features)):
            input_features = without_ids(list(input_features), expected.id_columns)
        return super().get_feature_names_out(input_features)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
