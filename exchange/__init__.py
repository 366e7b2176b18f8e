"""What moving bytes between tiles costs."""
