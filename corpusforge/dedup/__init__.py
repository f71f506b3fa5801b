"""Finding copies and the items of benchmarks among tokenised documents."""
