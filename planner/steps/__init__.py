"""The steps that schedules are made of."""
