"""What the fields of an instruction can say. A number never changes its meaning."""

from amaranth.lib import enum


class Kind(enum.IntEnum, shape=3):
    """What a word of a program is."""

    CONTROL = 0
    WORK = 1
    ADDRESS = 2
    STRIDES = 3
    TERM = 4
    PADDING = 5


class Action(enum.IntEnum, shape=4):
    """What a control instruction does, whichever way it then goes."""

    NONE = 0
    START = 1  # open the request that has waited longest
    NEXT_POSITION = 2  # of the source; after the last comes the first
    NEXT_STEP = 3
    DECODE = 4  # leave the source for the decoder's first position
    NEXT_TOKEN = 5  # a release and an admission in one
    CLAIM = 6  # reserve the reply's register for this position's token
    NEXT_LAYER = 7  # after the last comes the first
    FLUSH = 8  # send whatever is waiting to fill a burst
    ADMIT = 9  # put waiting positions into free slots; every occupied slot is then active
    RELEASE = 10  # free the slots that have no steps left, or whose reply is over
    SELECT = 11  # make those occupied slots active that would not branch, and branch only if there are none
    NARROW = 12  # the same, of the active slots
    MARK = 13  # begin to shape the active slot's logits: with a penalty, mark the ids that it has seen
    GUESS = 14  # at the active slot's token, for the next `ADMIT` to take


# Those that can change a counter that addresses follow.
COUNTING_ACTIONS = (
    Action.START,
    Action.NEXT_POSITION,
    Action.NEXT_STEP,
    Action.DECODE,
    Action.NEXT_TOKEN,
    Action.NEXT_LAYER,
    Action.ADMIT,
)


class Condition(enum.IntEnum, shape=5):
    """What a control instruction tests, before its action."""

    ALWAYS = 0
    REQUESTED = 1  # a whole, good request has come in
    PENDING = 2  # the last token has not been taken
    MORE_POSITIONS = 3  # the request goes on after this position
    STEPS_LEFT = 4  # this step is within the limit
    MORE_STEPS = 5  # so is the next
    ANOTHER_STEP = 6  # and some position still runs
    RUNNING = 7  # this position has not halted
    SETTLED = 8  # it halted before the last step, so its K and V stand
    SAMPLING = 9  # its token is to be drawn
    LAST = 10  # the token ends the reply
    MORE_LAYERS = 11
    STORING = 12  # external memory has not answered every write
    VACANT = 13  # a position can be admitted
    CARRYING_ON = 14  # some request is open, and no other can start
    FRESH = 15  # this slot is at its first step
    FINISHED = 16  # it has just taken its last
    SHAPING = 17  # its token is not just the greatest logit's
    NEXT_TO_SHAPE = 18  # and it is the first such slot that has not had its `MARK`
    MARKING = 19  # the ids that it has seen are not all marked
    PENALISING = 20  # its request has a repetition penalty
    SIFTING = 21  # the search for a cutoff needs another probe
    TO_GUESS = 22  # it is the newest position of a lone request, and has had no `GUESS` in this pass
    GUESSING = 23  # the search of the context is not over
    DONE = 24  # it has just taken its last step, or has taken that and still owes its token
    FORESEEING = 25  # or it owes one, and guesses are being made from early steps
    DUE = 26  # it is done, owes its token, and is no guess
    SWEEPING = 27  # the histogram is being read out


class Keys(enum.IntEnum, shape=2):
    """The positions that an attention sees."""

    NONE = 0
    SOURCE = 1  # the whole source
    PREFIX = 2  # the decoder's, up to its own
    WINDOW = 3  # the last of those, in a ring


class Feed(enum.IntEnum, shape=3):
    """What enters the vector stage."""

    NOTHING = 0
    VECTOR = 1
    WEIGHTS = 2  # a matrix times the operand
    KEYS = 3
    VALUES = 4
    ROW = 5  # the token's row of the matrix, times that row's scale
    ACCUMULATE = 6  # V times the operand, a word of keys at a time. It only adds to the sums that are kept.
    SUMS = 7  # those

    @property
    def is_product(self) -> bool:
        return self in (Feed.WEIGHTS, Feed.KEYS, Feed.VALUES, Feed.SUMS)


class Scalar(enum.IntEnum, shape=4):
    """The offset and the factor that a unit has found, for each head."""

    ONE = 0
    NORM = 1  # subtract the mean, multiply by the inverse root
    ROOT = 2  # the inverse root alone
    STEP_WEIGHT = 3
    MAXIMUM = 4  # subtract it
    RECIPROCAL = 5  # divide by the sum
    TEMPERATURE = 6  # subtract the maximum, multiply by the inverse temperature
    NARROW = 7  # drop the bits that an operand has no room for
    RESTORE = 8  # make up for those that the scale dropped
    PEAK = 9  # divide by the scale under which a K or V is kept
    PENALTY = 10  # with a penalty, subtract the maximum and scale the ids that are marked; scales are bans
    CUTOFF = 11  # subtract the maximum, and drop what lies below the cutoff. So does TEMPERATURE.


class Scaling(enum.IntEnum, shape=2):
    """Where each element's scale comes from."""

    NONE = 0
    TABLE = 1
    VECTOR = 2  # through the residual's port
    CACHE = 3


class Function(enum.IntEnum, shape=2):
    NONE = 0
    RELU = 1
    EXPONENTIAL = 2
    GATE = 3  # what the core's smooth activation multiplies its input by


class Width(enum.IntEnum, shape=2):
    """What the result saturates to."""

    ACTIVATION = 0
    OPERAND = 1
    BYTE = 2


class Packing(enum.IntEnum, shape=2):
    """How groups fill the words of `Port.WORD_TARGET`."""

    PACKED = 0  # one after another
    BY_HEAD = 1  # each head starts a word
    KEY = 2  # likewise, in one row of the cache's tiles
    VALUE = 3  # a tile for each group, in one column


class Watch(enum.IntFlag, shape=12):
    """The units that take note of the result as it goes by."""

    NONE = 0
    MOMENTS = 1
    MAXIMUM = 2
    SUM = 4
    HALT = 8
    BEST = 16
    DRAW = 32
    REPLY = 64
    EXPONENT = 128
    PEAK = 256
    SEAL = 512  # the instruction's constants must be the core's fingerprint
    SIFT = 1024  # the search for a cutoff moves on
    FOLLOWER = 2048  # the first element is the id that `GUESS` falls back on


class Region(enum.Enum, shape=2):
    """The vectors of the newest symbol that a host can read. Without an encoder there is no b."""

    A = 0  # after self-attention
    B = 1  # after cross-attention
    C = 2  # after the transition
    DISTRIBUTION = 3  # 32768 is 1


class Framing(enum.IntEnum, shape=2):
    """How the words that a port reads from an image belong to frames, each of which has a checksum."""

    NONE = 0
    CONTINUES = 1  # A later instruction ends the frame.
    ENDS = 2  # with the last word, for each slot that reads them
    EACH_WORD = 3
