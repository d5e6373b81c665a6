"""Stage 3, pure: places are proposed, judged by the network and measured."""
