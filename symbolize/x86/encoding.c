#include "symbolize/x86/encoding.h"

enum immediate {
	IMMEDIATE_NONE,
	IMMEDIATE_1,
	IMMEDIATE_2,
	IMMEDIATE_3,
	IMMEDIATE_4,
	IMMEDIATE_FULL,   /* 2 or 4 bytes, by operand size */
	IMMEDIATE_WIDE,   /* 2, 4 or 8 */
	IMMEDIATE_BRANCH, /* as FULL, but Intel ignores the operand size in 64-bit mode */
	IMMEDIATE_FAR,    /* FULL and a selector */
	IMMEDIATE_8,
};

/* An opcode's form is its enum immediate, its enum x86_flow and these bits. */
enum {
	IMMEDIATE_MASK = 0xf,
	FLOW_SHIFT = 4,
	FLOW_MASK = 0xf0,
	MODRM = 0x100,
	GROUP = 0x200,     /* ModRM or a prefix changes the form */
	NO_MEMORY = 0x400, /* ModRM names a register whatever its mod field says */
	MOFFS = 0x800,
	NOT_64 = 0x1000,
	UNDEFINED = 0x2000,
};

/* Short names for the tables, after Intel's opcode maps. */
enum {
	NO = 0, /* no operand bytes; also prefixes and escapes, which are never looked up */
	UD = UNDEFINED,
	IB = IMMEDIATE_1,
	IZ = IMMEDIATE_FULL,
	IV = IMMEDIATE_WIDE,
	EN = IMMEDIATE_3,
	OF = MOFFS,
	MR = MODRM,
	MB = MODRM | IB,
	MZ = MODRM | IZ,
	GR = MODRM | GROUP,
	CR = MODRM | NO_MEMORY,
	ON = NOT_64, /* O for old */
	OB = NOT_64 | IB,
	OM = NOT_64 | MR,
	OI = NOT_64 | MB,
	BB = X86_BRANCH << FLOW_SHIFT | IB,
	BZ = X86_BRANCH << FLOW_SHIFT | IMMEDIATE_BRANCH,
	JB = X86_JUMP << FLOW_SHIFT | IB,
	JZ = X86_JUMP << FLOW_SHIFT | IMMEDIATE_BRANCH,
	CZ = X86_CALL << FLOW_SHIFT | IMMEDIATE_BRANCH,
	RT = X86_RETURN << FLOW_SHIFT,
	RW = RT | IMMEDIATE_2,
	SY = X86_SYSCALL << FLOW_SHIFT,
	TR = X86_INTERRUPT << FLOW_SHIFT,
	TB = TR | IB,
	FA = X86_FAR << FLOW_SHIFT,
	FW = FA | IMMEDIATE_2,
	FP = FA | IMMEDIATE_FAR | NOT_64,
};

/* clang-format off */
static const uint16_t forms[2][256] = {
	[X86_MAP_ONE_BYTE] = {
	/*       0   1   2   3   4   5   6   7   8   9   a   b   c   d   e   f */
	/* 0 */ MR, MR, MR, MR, IB, IZ, ON, ON, MR, MR, MR, MR, IB, IZ, ON, UD,
	/* 1 */ MR, MR, MR, MR, IB, IZ, ON, ON, MR, MR, MR, MR, IB, IZ, ON, ON,
	/* 2 */ MR, MR, MR, MR, IB, IZ, UD, ON, MR, MR, MR, MR, IB, IZ, UD, ON,
	/* 3 */ MR, MR, MR, MR, IB, IZ, UD, ON, MR, MR, MR, MR, IB, IZ, UD, ON,
	/* 4 */ ON, ON, ON, ON, ON, ON, ON, ON, ON, ON, ON, ON, ON, ON, ON, ON,
	/* 5 */ NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, NO,
	/* 6 */ ON, ON, OM, MR, UD, UD, UD, UD, IZ, MZ, IB, MB, NO, NO, NO, NO,
	/* 7 */ BB, BB, BB, BB, BB, BB, BB, BB, BB, BB, BB, BB, BB, BB, BB, BB,
	/* 8 */ MB, MZ, OI, MB, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR,
	/* 9 */ NO, NO, NO, NO, NO, NO, NO, NO, NO, NO, FP, NO, NO, NO, NO, NO,
	/* a */ OF, OF, OF, OF, NO, NO, NO, NO, IB, IZ, NO, NO, NO, NO, NO, NO,
	/* b */ IB, IB, IB, IB, IB, IB, IB, IB, IV, IV, IV, IV, IV, IV, IV, IV,
	/* c */ MB, MB, RW, RT, OM, OM, MB, MZ, EN, NO, FW, FA, TR, TB, ON, FA,
	/* d */ MR, MR, MR, MR, OB, OB, ON, NO, MR, MR, MR, MR, MR, MR, MR, MR,
	/* e */ BB, BB, BB, BB, IB, IB, IB, IB, CZ, JZ, FP, JB, NO, NO, NO, NO,
	/* f */ UD, TR, UD, UD, NO, NO, GR, GR, NO, NO, NO, NO, NO, NO, GR, GR,
	},
	[X86_MAP_0F] = {
	/* 0 */ MR, GR, MR, MR, UD, SY, NO, FA, NO, NO, UD, NO, UD, MR, NO, MB,
	/* 1 */ MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR,
	/* 2 */ CR, CR, CR, CR, UD, UD, UD, UD, MR, MR, MR, MR, MR, MR, MR, MR,
	/* 3 */ NO, NO, NO, NO, SY, FA, UD, NO, UD, UD, UD, UD, UD, UD, UD, UD,
	/* 4 */ MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR,
	/* 5 */ MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR,
	/* 6 */ MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR,
	/* 7 */ MB, MB, MB, MB, MR, MR, MR, NO, GR, MR, UD, UD, MR, MR, MR, MR,
	/* 8 */ BZ, BZ, BZ, BZ, BZ, BZ, BZ, BZ, BZ, BZ, BZ, BZ, BZ, BZ, BZ, BZ,
	/* 9 */ MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR,
	/* a */ NO, NO, NO, MR, MB, MR, MR, MR, NO, NO, NO, MR, MB, MR, MR, MR,
	/* b */ MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MB, MR, MR, MR, MR, MR,
	/* c */ MR, MR, MB, MR, MB, MB, MB, MR, NO, NO, NO, NO, NO, NO, NO, NO,
	/* d */ MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR,
	/* e */ MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR,
	/* f */ MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR, MR,
	},
};
/* clang-format on */

static const uint8_t legacy_prefixes[256] = {
	[0x26] = X86_HAS_SEGMENT,      [0x2e] = X86_HAS_SEGMENT,      [0x36] = X86_HAS_SEGMENT,
	[0x3e] = X86_HAS_SEGMENT,      [0x64] = X86_HAS_FS,           [0x65] = X86_HAS_GS,
	[0x66] = X86_HAS_OPERAND_SIZE, [0x67] = X86_HAS_ADDRESS_SIZE, [0xf0] = X86_HAS_LOCK,
	[0xf2] = X86_HAS_REPNE,        [0xf3] = X86_HAS_REP,
};

struct parser {
	enum x86_mode mode;
	const uint8_t *bytes;
	unsigned at, size;
	bool short_operand;
	struct x86_instruction *insn;
};

/* Bytes past the end read as zero, so that the length needs checking only once. */
static inline uint8_t peek(const struct parser *parser)
{
	return parser->at < parser->size ? parser->bytes[parser->at] : 0;
}

static inline uint8_t take(struct parser *parser)
{
	uint8_t byte = peek(parser);

	parser->at++;
	return byte;
}

/* Returns the first byte after the legacy prefixes and REX. */
static inline uint8_t read_prefixes(struct parser *parser)
{
	struct x86_instruction *insn = parser->insn;
	unsigned prefixes = 0, rex = 0;
	uint8_t byte;

	for (;;) {
		byte = take(parser);
		if (legacy_prefixes[byte]) {
			prefixes |= legacy_prefixes[byte];
			rex = 0; /* REX counts only as the last prefix */
		} else if ((byte & 0xf0) == 0x40 && parser->mode == X86_64) {
			rex = byte;
		} else {
			break;
		}
	}
	insn->prefixes = prefixes;
	insn->has_rex = rex;
	insn->rex = rex & 15;
	insn->prefix_offset = parser->at - 1 - insn->has_rex;
	parser->short_operand = (parser->mode == X86_16) != !!(prefixes & X86_HAS_OPERAND_SIZE);
	return byte;
}

static inline void read_opcode(struct parser *parser, unsigned map)
{
	parser->insn->map = map;
	parser->insn->opcode_offset = parser->at;
	parser->insn->opcode = take(parser);
}

static inline unsigned read_escaped(struct parser *parser)
{
	uint8_t escape = peek(parser);

	if (escape != 0x38 && escape != 0x3a) {
		read_opcode(parser, X86_MAP_0F);
		return forms[X86_MAP_0F][escape];
	}
	parser->at++;
	read_opcode(parser, escape == 0x38 ? X86_MAP_0F38 : X86_MAP_0F3A);
	return escape == 0x38 ? MR : MB;
}

static inline unsigned read_rex2(struct parser *parser)
{
	struct x86_instruction *insn = parser->insn;
	uint8_t payload = take(parser);
	unsigned reserved_rows;

	insn->encoding = X86_REX2;
	insn->rex = payload & 0x7f;
	read_opcode(parser, payload >> 7);
	if (insn->map == X86_MAP_ONE_BYTE && insn->opcode == 0xa1 && !(payload & X86_REX_W))
		return X86_JUMP_INDIRECT << FLOW_SHIFT | IMMEDIATE_8; /* jmpabs */
	reserved_rows = insn->map ? 1 << 0x3 | 1 << 0x8 : 1 << 0x4 | 1 << 0x7 | 1 << 0xa | 1 << 0xe;
	if (insn->has_rex || reserved_rows >> (insn->opcode >> 4) & 1)
		return UD;
	return forms[insn->map][insn->opcode];
}

/* APX puts legacy instructions into EVEX map 4, with their usual immediates. */
static inline unsigned promoted_form(uint8_t opcode)
{
	switch (opcode) {
	case 0x24: /* shld, shrd */
	case 0x2c:
	case 0x6b:
	case 0x80:
	case 0x83:
	case 0xc0:
	case 0xc1:
		return MB;
	case 0x69:
	case 0x81:
		return MZ;
	case 0xf6:
	case 0xf7:
		return GR;
	default:
		return MR;
	}
}

/* The length follows from the map, so instructions newer than this code parse too. */
static inline unsigned vector_form(const struct x86_instruction *insn)
{
	if ((insn->encoding == X86_XOP) != (insn->map >= 8))
		return UD;
	switch (insn->map) {
	case X86_MAP_0F:
		if (insn->opcode == 0x77)
			return NO; /* vzeroupper, vzeroall */
		return insn->opcode >= 0x70 && forms[X86_MAP_0F][insn->opcode] == MB ? MB : MR;
	case X86_MAP_0F38:
	case 5:
	case 6:
	case 9:
		return MR;
	case X86_MAP_0F3A:
	case 8:
		return MB;
	case 4:
		return insn->encoding == X86_EVEX ? promoted_form(insn->opcode) : UD;
	case 7:
	case 10:
		return MODRM | IMMEDIATE_4;
	default:
		return UD;
	}
}

static inline unsigned read_vector(struct parser *parser, enum x86_encoding encoding)
{
	struct x86_instruction *insn = parser->insn;
	unsigned first = take(parser), second = encoding == X86_VEX2 ? first & 0x7f : take(parser);
	unsigned map = first & 0x1f, rex = (~first >> 5 & 7) | (second >> 4 & X86_REX_W);
	unsigned vvvv = ~second >> 3 & 15;

	if (encoding == X86_VEX2) {
		map = X86_MAP_0F;
		rex &= X86_REX_R;
	} else if (encoding == X86_EVEX) {
		map &= 7;
		rex |= (first & 0x10 ? 0 : X86_REX_R4) | (first & 8 ? X86_REX_B4 : 0) |
		       (second & 4 ? 0 : X86_REX_X4);
		vvvv |= take(parser) & 8 ? 0 : 16;
	}
	if (insn->has_rex ||
	    insn->prefixes & (X86_HAS_OPERAND_SIZE | X86_HAS_REPNE | X86_HAS_REP | X86_HAS_LOCK))
		return UD;
	insn->encoding = encoding;
	insn->rex = parser->mode == X86_64 ? rex : rex & X86_REX_W;
	insn->vvvv = vvvv;
	parser->short_operand = (second & 3) == 1;
	read_opcode(parser, map);
	return vector_form(insn);
}

/* Reads up to the opcode, and returns its form. */
static inline unsigned read_form(struct parser *parser)
{
	uint8_t byte = read_prefixes(parser);
	unsigned form = forms[X86_MAP_ONE_BYTE][byte];

	if (byte == 0x0f)
		return read_escaped(parser);
	if (byte == 0xd5 && parser->mode == X86_64)
		return read_rex2(parser);
	/* Outside 64-bit mode these are bound, les and lds if a memory operand follows. */
	if (form == OM && (parser->mode == X86_64 || peek(parser) >= 0xc0))
		return read_vector(parser, byte == 0x62   ? X86_EVEX
					   : byte == 0xc4 ? X86_VEX3
							  : X86_VEX2);
	if (byte == 0x8f && peek(parser) & 0x18)
		return read_vector(parser, X86_XOP);
	parser->insn->opcode = byte;
	parser->insn->opcode_offset = parser->at - 1;
	return form;
}

static inline unsigned group_form(const struct x86_instruction *insn, uint8_t modrm)
{
	static const uint16_t opcode_ff[8] = {
		MR,
		MR,
		MR | X86_CALL_INDIRECT << FLOW_SHIFT,
		MR | FA,
		MR | X86_JUMP_INDIRECT << FLOW_SHIFT,
		MR | FA,
		MR,
		UD,
	};
	bool repeats = insn->prefixes & (X86_HAS_REP | X86_HAS_REPNE);
	unsigned reg = modrm >> 3 & 7;

	switch (insn->opcode) {
	case 0xf6: /* of this group, only test has an immediate */
		return reg < 2 ? MB : MR;
	case 0xf7:
		return reg < 2 ? MZ : MR;
	case 0xfe:
		return reg < 2 ? MR : UD;
	case 0xff:
		return opcode_ff[reg];
	case 0x78: /* extrq and insertq, or else vmread */
		return insn->prefixes & (X86_HAS_OPERAND_SIZE | X86_HAS_REPNE) ? MODRM | IMMEDIATE_2
									       : MR;
	default: /* 0f 01: vmcall, vmlaunch and vmresume; uiret, erets and eretu */
		return (modrm >= 0xc1 && modrm <= 0xc3) ||
				       (repeats && (modrm == 0xec || modrm == 0xca))
			       ? MR | FA
			       : MR;
	}
}

static inline unsigned address_size(const struct parser *parser)
{
	bool other = parser->insn->prefixes & X86_HAS_ADDRESS_SIZE;

	if (parser->mode == X86_64)
		return other ? 4 : 8;
	return (parser->mode == X86_16) != other ? 2 : 4;
}

/* Reads ModRM and SIB, and returns the size of the displacement. */
static inline unsigned read_modrm(struct parser *parser, unsigned form)
{
	struct x86_instruction *insn = parser->insn;
	unsigned mod, base;

	insn->modrm_offset = parser->at;
	insn->modrm = take(parser);
	mod = insn->modrm >> 6;
	base = insn->modrm & 7;
	if (mod == 3 || form & NO_MEMORY)
		return 0;
	if (address_size(parser) == 2)
		return mod == 0 && base == 6 ? 2 : mod;
	insn->rip_relative = mod == 0 && base == 5 && parser->mode == X86_64;
	if (base == 4)
		base = take(parser) & 7;
	return mod == 0 && base == 5 ? 4 : mod * mod;
}

static inline unsigned immediate_size(const struct parser *parser, enum immediate immediate)
{
	bool wide = parser->insn->rex & X86_REX_W;
	unsigned full = parser->short_operand && !wide ? 2 : 4;

	if (immediate <= IMMEDIATE_4)
		return immediate;
	if (immediate == IMMEDIATE_8 || (immediate == IMMEDIATE_WIDE && wide))
		return 8;
	if (immediate == IMMEDIATE_BRANCH && parser->mode == X86_64)
		return 4;
	return immediate == IMMEDIATE_FAR ? full + 2 : full;
}

static inline bool has_relative_target(const struct x86_instruction *insn)
{
	return (insn->flow >= X86_BRANCH && insn->flow <= X86_CALL) ||
	       (insn->opcode == 0xc7 && insn->modrm == 0xf8 && !insn->map); /* xbegin */
}

bool x86_parse(enum x86_mode mode, const uint8_t *bytes, size_t size, struct x86_instruction *insn)
{
	struct parser parser = { .mode = mode,
				 .bytes = bytes,
				 .size = size < X86_LONGEST ? size : X86_LONGEST,
				 .insn = insn };
	unsigned form, displacement = 0, immediate;

	*insn = (struct x86_instruction){ 0 };
	form = read_form(&parser);
	if (form & GROUP)
		form = group_form(insn, peek(&parser));
	if (form & (mode == X86_64 ? UNDEFINED | NOT_64 : UNDEFINED))
		return false;
	if (form & MODRM)
		displacement = read_modrm(&parser, form);
	else if (form & MOFFS)
		displacement = address_size(&parser);
	immediate = immediate_size(&parser, form & IMMEDIATE_MASK);
	if (parser.at + displacement + immediate > parser.size)
		return false;

	insn->displacement_offset = parser.at;
	insn->displacement_size = displacement;
	insn->immediate_offset = parser.at + displacement;
	insn->immediate_size = immediate;
	insn->size = parser.at + displacement + immediate;
	insn->flow = (form & FLOW_MASK) >> FLOW_SHIFT;
	if (insn->rip_relative) {
		insn->displacement = (int32_t)x86_signed(bytes + parser.at, 4);
		insn->through_slot =
			(insn->flow == X86_JUMP_INDIRECT || insn->flow == X86_CALL_INDIRECT) &&
			!(insn->prefixes & (X86_HAS_FS | X86_HAS_GS | X86_HAS_ADDRESS_SIZE));
	} else if (has_relative_target(insn)) {
		insn->displacement = (int32_t)x86_signed(bytes + insn->immediate_offset, immediate);
	}
	return true;
}

uint64_t x86_stub_slot(const uint8_t *bytes, size_t size, uint64_t address)
{
	struct x86_instruction insn;
	size_t at = 0;

	do {
		if (at >= size || !x86_parse(X86_64, bytes + at, size - at, &insn))
			return 0;
		at += insn.size;
	} while (x86_is_endbr(&insn) && at == insn.size);
	return insn.flow == X86_JUMP_INDIRECT && insn.through_slot
		       ? address + at + insn.displacement
		       : 0;
}

static bool is_on_stack_at(const struct x86_instruction *insn, const uint8_t *bytes, int offset)
{
	return x86_has_memory_operand(insn) && x86_base(insn, bytes) == X86_SP &&
	       x86_index(insn, bytes) == X86_NO_REGISTER &&
	       x86_signed(bytes + insn->displacement_offset, insn->displacement_size) == offset;
}

bool x86_drops_return_address(const struct x86_instruction *insn, const uint8_t *bytes)
{
	enum {
		LEA = 0x8d,
		GROUP_83 = 0x83,
		ADD_TO_SP = 0xc4
	};
	int size = insn->rex & X86_REX_W ? 8 : 4;

	if (insn->map != X86_MAP_ONE_BYTE)
		return false;
	if (insn->opcode == LEA)
		return x86_reg_field(insn) == X86_SP && is_on_stack_at(insn, bytes, size);
	return insn->opcode == GROUP_83 && insn->modrm == ADD_TO_SP &&
	       x86_base(insn, bytes) == X86_SP && bytes[insn->immediate_offset] == size;
}

unsigned x86_new_return_address(const struct x86_instruction *insn, const uint8_t *bytes)
{
	enum {
		STORE = 0x89
	};

	return insn->map == X86_MAP_ONE_BYTE && insn->opcode == STORE && insn->rex & X86_REX_W &&
			       is_on_stack_at(insn, bytes, 0)
		       ? x86_reg_field(insn)
		       : X86_NO_REGISTER;
}
