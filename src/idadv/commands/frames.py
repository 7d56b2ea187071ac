from idadv.commands import options

OPTIONS = options.together()
