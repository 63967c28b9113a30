"""Online estimators of the true model."""
