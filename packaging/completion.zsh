#compdef pttrace
# Commands, options and choices all come from the program itself.

local -a command=($words[1]) described specs match mbegin mend
local line action dashes=$words[(i)--]

if ((dashes < CURRENT)); then
	shift $dashes words
	((CURRENT -= dashes))
	_normal
	return
fi

if [[ $words[2] != -* ]]; then
	if ((CURRENT == 2)); then
		described=(${(f)"$($command --help | sed -n '/^Commands/,/^$/s/^  \([a-z]*\)  */\1:/p')"})
		_describe command described
		return
	fi
	command+=($words[2])
	shift words
	((CURRENT--))
fi

for line in ${(f)"$(ARGP_HELP_FMT=rmargin=1000,opt-doc-col=50 $command --help 2>/dev/null)"}; do
	[[ $line =~ '^ {2,6}((-.), )?(--[[:alnum:].-]+)(\[?=)?[^ ]* +(.*)' ]] || continue
	local short=$match[2] long=$match[3] value=$match[4] text="[${match[5]//(#m)[][:]/\\$MATCH}]"

	case $long in
	--engine | --timing | --sections | --format | --by | --color | --demangle)
		# An option that takes one of a few words lists them when given none.
		action="($($command $long= 2>&1 | sed -n 's/.* takes \(.*\) or \(.*\), not .*/\1 \2/p' | tr -d ,))"
		;;
	--input | --output | --diff | --elf | --raw | --maps) action=_files ;;
	--symfs) action=_directories ;;
	--attach) action=_pids ;;
	--user) action=_users ;;
	*) action=' ' ;;
	esac
	case $value in
	=) specs+=("*$long=$text:value:$action" ${short:+"*$short+$text:value:$action"}) ;;
	'') specs+=("$long$text" ${short:+"$short$text"}) ;;
	*) specs+=("$long=-$text::value:$action" ${short:+"$short$text"}) ;;
	esac
done
_arguments -s : $specs '*:recording:_files'
