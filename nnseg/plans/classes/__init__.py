"""Planning for classification: the survey of the pictures, their groups and folds, and the plan."""
