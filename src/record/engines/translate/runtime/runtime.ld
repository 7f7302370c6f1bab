/* One flat image that runs at any address. Code and data get pages of their own, because a write
 * near running code stalls the processor. */
PHDRS { code PT_LOAD; data PT_LOAD; }
SECTIONS
{
	. = 0;
	.text : { KEEP(*(.header)) . = ALIGN(64); *(.text .text.*) *(.rodata .rodata.*) } :code
	.data ALIGN(4096) : { *(.data .data.* .got .got.*) } :data
	.bss ALIGN(4096) : { *(.bss .bss.* COMMON) }
	. = ALIGN(4096);
	HIDDEN(runtime_end = .);
	.rela.dyn : { *(.rela.*) }
	/DISCARD/ : { *(.eh_frame .note.* .comment .interp) }
}
ASSERT(SIZEOF(.rela.dyn) == 0 && SIZEOF(.data) == 0,
	"the runtime is not relocated: keep pointers and initial values out of its variables")
