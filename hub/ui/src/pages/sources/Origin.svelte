<!-- @component Where in Git an object is declared, and whether it is as declared there. -->
<script lang="ts">
  import type { Schemas } from '../../api/client';
  import { shortCommit, words } from '../../format';
  import { tone } from '../../tone';

  const { git }: { git: Schemas['Provenance'] } = $props();
</script>

<span class="font-medium {tone(git.state)}" title={git.message}>{words(git.state)}</span>
<span class="font-normal text-muted" title={git.file}>
  · {git.source} at <code>{shortCommit(git.commit)}</code>
</span>
