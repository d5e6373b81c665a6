"""Where the satellite is, relative to the beam: from echoes, the camera, the pointing model and the operator."""
