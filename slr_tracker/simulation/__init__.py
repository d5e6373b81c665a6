"""Sky, camera and mount with known truth. Needs numpy alone."""
