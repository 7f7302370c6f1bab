# shellcheck shell=bash
# Commands, options and choices all come from the program itself.

_pttrace_offer() {
	mapfile -t COMPREPLY < <(compgen -W "$1" -- "$cur")
}

# An option that takes one of a few words lists them when given none.
_pttrace_choices() {
	"$@" 2>&1 | sed -n 's/.* takes \(.*\) or \(.*\), not .*/\1 \2/p' | tr -d ,
}

_pttrace() {
	local cur prev words cword split i command=("$1")
	_init_completion -s || return

	for ((i = 1; i < COMP_CWORD; i++)); do
		if [[ ${COMP_WORDS[i]} == -- ]]; then
			_command_offset $((i + 1))
			return
		fi
	done
	[[ $cword -eq 1 || ${words[1]} == -* ]] || command+=("${words[1]}")

	case $prev in
	--engine | --timing | --sections | --format | --by | --color | --demangle)
		_pttrace_offer "$(_pttrace_choices "${command[@]}" "$prev=")"
		;;
	-p | --attach) _pids ;;
	--user) _allowed_users "$cur" ;;
	--symfs) _filedir -d ;;
	*)
		if [[ $cur == -* ]] && ! $split; then
			_pttrace_offer "$("${command[@]}" --help 2>/dev/null |
				sed -En 's/^ {2,6}(-., )?(--[[:alnum:].-]+=?).*/\2/p')"
			[[ ${COMPREPLY-} != *= ]] || compopt -o nospace
		elif [[ $cword -eq 1 ]]; then
			_pttrace_offer "$("$1" --help | sed -n '/^Commands/,/^$/s/^  \([a-z]*\).*/\1/p')"
		else
			_filedir
		fi
		;;
	esac
}

complete -F _pttrace pttrace
