/* The runtime, as data of the recorder. */
	.section .rodata
	.globl runtime_image, runtime_image_end
	.hidden runtime_image, runtime_image_end
	.balign 16
runtime_image:
	.incbin RUNTIME_IMAGE
runtime_image_end:

	.section .note.GNU-stack, "", @progbits
