"""The benchmark for a GPU. `visit` runs jobs, and `checks`, `races` and `builds` measure."""
