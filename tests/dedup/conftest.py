from tests.engine.support import command, out, small_pieces, written

__all__ = ["command", "out", "small_pieces", "written"]
