"""Stage 3, pure: places are proposed, classified by the network and measured."""
