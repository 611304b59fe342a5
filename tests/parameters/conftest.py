from tests.parameters.r import r

__all__ = ["r"]
