"""Nested lasso CV of a CSV file as a whole script: python script.py FILE cd|lars"""

import sys

import numpy as np
from sklearn.linear_model import LassoCV, LassoLarsCV
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

values = np.loadtxt(sys.argv[1], delimiter=",", skiprows=1)
X, y = values[:, 1:], values[:, 0]
inner = KFold(4, shuffle=True, random_state=0)
lasso = LassoCV(cv=inner, eps=1e-2, n_jobs=2) if sys.argv[2] == "cd" else LassoLarsCV(cv=inner, precompute=False)
model = make_pipeline(StandardScaler(), lasso)
predictions = cross_val_predict(model, X, y, cv=KFold(8, shuffle=True, random_state=0))
model.fit(X, y)
print(np.sqrt(np.mean((y - predictions) ** 2)))
