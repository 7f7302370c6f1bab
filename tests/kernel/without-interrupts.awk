# Prints the depth and name of each call in a tree, except for interrupts and all inside them.
/^ *(}|\/\*)/ { next }
{
	match($0, /^ */)
	depth = RLENGTH / 2
	name = substr($1, 1, index($1, "(") - 1)
}
skipping && depth > skipped { next }
{ skipping = 0 }
name ~ /^(irq_enter|irq_exit|__sysvec_|__common_interrupt|.*irqentry_exit|preempt_schedule)/ {
	skipping = 1
	skipped = depth
	next
}
{ print depth, name }
