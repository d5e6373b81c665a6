"""Stage 5, pure: the target's motion becomes a bounded offset for the mount.

Pairs are complex numbers here, axis1 + i axis2 on the sky and x + i y in the frame:
turning is multiplying, and they are much quicker than arrays of two.
"""
