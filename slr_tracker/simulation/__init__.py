"""Sky, camera and mount with known truth."""
