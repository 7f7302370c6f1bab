#include "decoder/pt/ranges.h"

bool is_in_range(const struct recording *recording, const place_t *place)
{
	struct module *module = place->function->module;
	uint64_t offset;

	return module && module_offset(module, place->address, &offset) &&
	       (recording->chosen.count ? recording_chose : recording_traces)(recording, module,
									      offset);
}

/* pttrace's own filters change over time, and also span code that was not chosen. A direct branch
 * into such code stayed in range if the code goes straight on to the kernel or to chosen code, and
 * tracing did not begin again on the way. */
static bool stayed_in_range(struct walk *walk)
{
	uint64_t enable = next_enable(walk);
	const place_t *reentry = enable == NO_IP ? NULL : find_target(walk, enable).place;
	link_t link = walk->link;

	for (int steps = 0; steps < OUTPUT_STEP && link && !needs_trace(link); steps++) {
		const struct node *node = link_node(link);
		struct target target;

		if (link_kind(link) >= LINK_UNREAD) {
			link = graph_read(walk->decoding->graph, link);
			continue;
		}
		if (link_kind(link) == LINK_CROSS_MODULE)
			target = find_target(
				walk, cross_module_target((const struct cross_module_branch *)node,
							  &walk->view));
		else
			target = (struct target){ node_next(node, 1), node->to };
		if (target.link == LINK_NOWHERE || (steps && target.place == reentry))
			return false;
		if (is_in_range(walk->decoding->recording, target.place))
			return true;
		link = target.link;
	}
	return link_kind(link) == LINK_SYSCALL || link_kind(link) == LINK_FAR;
}

bool leaves_range(struct walk *walk, uint64_t ip, const place_t *goal)
{
	const struct recording *recording = walk->decoding->recording;
	const struct node *node = link_node(walk->link);
	link_t link = walk->link;

	if (link_kind(link) >= LINK_UNREAD)
		return false;
	if (ip != NO_IP && link_kind(link) == LINK_CROSS_MODULE)
		return cross_module_target((const struct cross_module_branch *)node, &walk->view) ==
		       ip;
	if (ip != NO_IP)
		return node->to == goal;
	/* Erratum SKL014: such a branch may lack its address. Only a far transfer may do that too.
	 */
	if (!recording->pt.filtered || !walk->decoding->config.errata.skl014)
		return false;
	if (link_kind(link) != LINK_CROSS_MODULE && is_in_range(recording, node->to))
		return false;
	return !recording->chosen.count || !stayed_in_range(walk);
}
