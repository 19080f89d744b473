"""Models of lymphatic spread: occult risk, cohorts, fitting and validation."""
