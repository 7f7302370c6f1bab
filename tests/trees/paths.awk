# Reads `pttrace tree -f tid`, and prints "COUNT PATH" for the calls of t_* functions of Go or
# OCaml. A path whose callers the trace cannot tell begins with "?".
match($0, /\] \| +/) && /\(\)( \{|;)/ {
	thread = substr($0, 1, RSTART)
	depth = (RLENGTH - 4) / 2
	name = substr($0, RSTART + RLENGTH)
	path = depth ? paths[thread, depth - 1] : /entered earlier/ ? "?" : ""
	if (sub(/^(main|caml[A-Za-z]*)(\.|__|\$)t_/, "t_", name) && sub(/(_[0-9]+)?\(\).*/, "", name) &&
	    name ~ /^[a-z_]*$/) {
		path = path (path ? "/" : "") name
		counts[path] += !/resumed|entered earlier/
	}
	paths[thread, depth] = path
}

END {
	for (path in counts)
		if (counts[path])
			print counts[path], path
}
