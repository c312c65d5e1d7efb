"""The scikit-learn estimators. Import them from `fastlinreg` itself."""
