"""`fn.decoders`, where rocAL has it too."""

from rocal import _public
from rocal.compat.missing import explain_missing as _explain_missing
from rocal.fn.decoders import *  # noqa: F403

_explain_missing(__name__)
_public.list_only(__name__, dir())
