"""The functions of ``torchmetrics.functional.classification`` that rank scores.

Each is a row of the table in ``_families.py``, and is named here so that editors can see it.
"""

from gpuauc.torchmetrics import _families as table
from gpuauc.torchmetrics._families import alias_modules
from gpuauc.torchmetrics._functions import functions

auroc, binary_auroc, multiclass_auroc, multilabel_auroc = functions(table.AUROC)
(
    average_precision,
    binary_average_precision,
    multiclass_average_precision,
    multilabel_average_precision,
) = functions(table.AVERAGE_PRECISION)
logauc, binary_logauc, multiclass_logauc, multilabel_logauc = functions(table.LOG_AUC)
eer, binary_eer, multiclass_eer, multilabel_eer = functions(table.EER)
roc, binary_roc, multiclass_roc, multilabel_roc = functions(table.ROC)
(
    precision_recall_curve,
    binary_precision_recall_curve,
    multiclass_precision_recall_curve,
    multilabel_precision_recall_curve,
) = functions(table.PRECISION_RECALL_CURVE)
(
    recall_at_fixed_precision,
    binary_recall_at_fixed_precision,
    multiclass_recall_at_fixed_precision,
    multilabel_recall_at_fixed_precision,
) = functions(table.RECALL_AT_PRECISION)
(
    precision_at_fixed_recall,
    binary_precision_at_fixed_recall,
    multiclass_precision_at_fixed_recall,
    multilabel_precision_at_fixed_recall,
) = functions(table.PRECISION_AT_RECALL)
(
    specificity_at_sensitivity,
    binary_specificity_at_sensitivity,
    multiclass_specificity_at_sensitivity,
    multilabel_specificity_at_sensitivity,
) = functions(table.SPECIFICITY_AT_SENSITIVITY)
(
    sensitivity_at_specificity,
    binary_sensitivity_at_specificity,
    multiclass_sensitivity_at_specificity,
    multilabel_sensitivity_at_specificity,
) = functions(table.SENSITIVITY_AT_SPECIFICITY)

alias_modules(__name__)
