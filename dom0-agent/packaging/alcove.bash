# Bash completion for alcove; install it as /usr/share/bash-completion/completions/alcove.
# Verbs and options come from --help, so this file needs no change when they do.
# shellcheck shell=bash

# Prints the first words of the verbs, or the second words of those in the group $1.
_alcove_verbs() {
	alcove --help | sed -n '/^Verbs:/,/^$/p' | sed -nE "s/^  ${1:+$1 }([a-z]+).*/\\1/p" | awk '!seen[$0]++'
}

# Prints the first column of a table, or the column $1, without its heading.
_alcove_column() {
	awk -v column="${1:-1}" 'NR > 1 { print $column }'
}

# Succeeds if, by the help text $1, the option $2 is followed by a value.
_alcove_takes_value() {
	[[ $2 =~ ^-(-[a-z-]+|[a-z])$ ]] && grep -Eq -- "^  ($2, --[a-z-]+|... $2) [A-Z]" <<<"$1"
}

# Prints what can be operand number $2 (from 0) of the verb $1.
_alcove_operands() {
	case $1,$2 in
	run,0 | create,0 | "image rm",* | "image save",* | "image tag",0 | \
		"image inspect",* | "image history",0 | "image push",0)
		alcove image ls | _alcove_column
		;;
	"secret rm",* | "secret set",0) alcove secret ls -q ;;
	"snapshot rm",* | "snapshot restore",0) alcove snapshot ls -q ;;
	"network rm",* | "network connect",0 | "network disconnect",0) alcove network ls -q ;;
	"network connect",1 | "network disconnect",1) alcove ps -a | _alcove_column 2 ;;
	"volume rm",* | "volume inspect",*) alcove volume ls -q ;;
	exec,0 | attach,0 | stop,* | kill,* | pause,* | unpause,* | stats,* | fork,0 | \
		top,0 | port,0 | suspend,* | resume,* | "snapshot create",0)
		alcove ps | _alcove_column 2
		;;
	logs,0 | commit,0 | allow,0 | deny,0 | pending,0 | "policy suggest",0 | revoke,0 | denials,0 | changes,0 | apply,0 | discard,0 | \
		diff,0 | export,0 | update,* | start,* | restart,* | wait,* | rm,* | inspect,*)
		alcove ps -a | _alcove_column 2
		;;
	esac
}

# Prints the candidates for the word under the cursor. With none, bash offers file names.
_alcove_candidates() {
	local verb=${COMP_WORDS[1]} index=2 operands=0 help

	if ((COMP_CWORD == 1)); then
		_alcove_verbs ""
		return
	fi
	if [[ $verb =~ ^(container|image|volume|system|snapshot|secret|identity|policy|host)$ ||
		($verb =~ ^(audit|network)$ && ${COMP_WORDS[2]} != -*) ]]; then
		((COMP_CWORD > 2)) || { _alcove_verbs "$verb"; return; }
		verb+=" ${COMP_WORDS[index++]}"
	fi
	# shellcheck disable=SC2086 # A verb may be two words.
	help=$(alcove help $verb) || return
	for (( ; index < COMP_CWORD; index++)); do
		if _alcove_takes_value "$help" "${COMP_WORDS[index]}"; then
			((++index < COMP_CWORD)) || return
		elif [[ ${COMP_WORDS[index]} == [=:] ]]; then
			# Bash splits words at these, so the next one is the rest of a value.
			((++index < COMP_CWORD)) || return
		elif [[ ${COMP_WORDS[index]} != -* ]]; then
			((++operands))
		fi
	done
	if [[ ${COMP_WORDS[COMP_CWORD]} == -* ]]; then
		sed -nE 's/^  (-.,|   ) (--[a-z-]+).*/\2/p' <<<"$help"
		echo --help
	else
		_alcove_operands "$verb" "$operands"
	fi
}

_alcove() {
	local candidate

	COMPREPLY=()
	while read -r candidate; do
		if [[ $candidate == "${COMP_WORDS[COMP_CWORD]}"* ]]; then
			COMPREPLY+=("$candidate")
		fi
	done < <(_alcove_candidates 2>/dev/null)
}

complete -o default -F _alcove alcove
