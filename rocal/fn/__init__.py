"""The ops. Each call adds a node to the current pipeline and returns its edge."""

from rocal import _public
from rocal.compat.missing import explain_missing as _explain_missing
from rocal.fn import decoders as decoders
from rocal.fn import random as random
from rocal.fn import readers as readers
from rocal.loaders.external import *
from rocal.nodes.anchors import *
from rocal.nodes.arithmetic import *
from rocal.nodes.box_crops import *
from rocal.nodes.boxes import *
from rocal.nodes.cast import *
from rocal.nodes.choice import *
from rocal.nodes.color import *
from rocal.nodes.copy import *
from rocal.nodes.crop import *
from rocal.nodes.effects import *
from rocal.nodes.filters import *
from rocal.nodes.flip import *
from rocal.nodes.follow import *
from rocal.nodes.metadata import *
from rocal.nodes.mix import *
from rocal.nodes.normalize import *
from rocal.nodes.pad import *
from rocal.nodes.pointwise import *
from rocal.nodes.policies import *
from rocal.nodes.python_function import *
from rocal.nodes.random import uniform as uniform
from rocal.nodes.resize import *
from rocal.nodes.resize_crop import *
from rocal.nodes.sequence import *
from rocal.nodes.slice import *
from rocal.nodes.tone import *
from rocal.nodes.transpose import *
from rocal.nodes.warp import *

_explain_missing(__name__)
_public.list_only(__name__, dir())
