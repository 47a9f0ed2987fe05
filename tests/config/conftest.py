from support.own_files import working_folder  # noqa: F401 - every test here runs in it
