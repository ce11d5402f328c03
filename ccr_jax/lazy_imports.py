"""Importing `__lazy_modules__` from here defers a module's later imports until first use."""


class _AllModules:
    def __contains__(self, name: str) -> bool:
        return True


__lazy_modules__ = _AllModules()
