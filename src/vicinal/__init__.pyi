from . import plot as plot
from . import textbook as textbook
from ._estimators.adjacency import sort_graph_by_row_values as sort_graph_by_row_values
from ._estimators.classification import KNeighborsClassifier as KNeighborsClassifier
from ._estimators.classification import RadiusNeighborsClassifier as RadiusNeighborsClassifier
from ._estimators.graphs import KNeighborsTransformer as KNeighborsTransformer
from ._estimators.graphs import RadiusNeighborsTransformer as RadiusNeighborsTransformer
from ._estimators.graphs import kneighbors_graph as kneighbors_graph
from ._estimators.graphs import radius_neighbors_graph as radius_neighbors_graph
from ._estimators.neighbors import NearestNeighbors as NearestNeighbors
from ._estimators.outliers import LocalOutlierFactor as LocalOutlierFactor
from ._estimators.prototypes import condense as condense
from ._estimators.prototypes import typical as typical
from ._estimators.regression import KNeighborsRegressor as KNeighborsRegressor
from ._estimators.regression import RadiusNeighborsRegressor as RadiusNeighborsRegressor
from ._estimators.trees import BallTree as BallTree
from ._estimators.trees import KDTree as KDTree
from ._estimators.tuning import KNeighborsClassifierCV as KNeighborsClassifierCV
from ._estimators.tuning import KNeighborsRegressorCV as KNeighborsRegressorCV
from ._io.file import read_table as read_table
from ._metrics import VALID_METRICS as VALID_METRICS
from ._metrics import VALID_METRICS_SPARSE as VALID_METRICS_SPARSE
from ._persistence.model_file import load as load
from ._persistence.model_file import save as save
from ._tables.models import TableClassifier as TableClassifier
from ._tables.models import TableRegressor as TableRegressor

__version__: str
