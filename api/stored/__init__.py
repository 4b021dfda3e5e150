"""Plans of model files on disk, so that a later process need not trace and optimise them again."""
